"""The parts of the name by which Pulumi knows a resource."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Urn:
    text: str

    @property
    def stack(self) -> str:
        return self.text.removeprefix("urn:pulumi:").split("::")[0]

    @property
    def project(self) -> str:
        return self.text.split("::")[1]

    @property
    def token(self) -> str:
        """Its type. Empty for the URN of no resource, such as the stack's parent."""
        return self.text.split("::")[2].rpartition("$")[2] if self.text.count("::") >= 3 else ""

    @property
    def name(self) -> str:
        return self.text.split("::", 3)[-1]
