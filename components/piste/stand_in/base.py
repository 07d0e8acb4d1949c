"""What the stand-in asks of a resource type. Fields have the names and types of pulumi-snowflake's inputs."""

import re
from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from piste.provider.account import Account
from piste.specs.names import UNKNOWN
from piste.sql.quoting import qualified

Properties = dict[str, Any]


def _stored(name: str) -> str:
    """The official provider keeps a name's case, with or without quotes."""
    found = re.fullmatch(r'("?)([^.|"]+)\1', name)
    if not found:
        raise ValueError(f'{name!r} is not a name of one part without . | or "')
    return found[2]


def _keywords(text: str) -> str:
    if text != UNKNOWN and not re.fullmatch(r"[A-Z]+( [A-Z]+)*", text):
        raise ValueError(f"{text!r} is not written as in SQL, in upper case")
    return text


def full_name_sql(name: str, size: int = 3) -> str:
    if name == UNKNOWN:
        return name
    if len(parts := name.split(".")) != size:
        raise ValueError(f"{name!r} is not a name of {size} parts; pass a resource's fully_qualified_name")
    return qualified(*map(_stored, parts))


def _checked_full(name: str, size: int) -> str:
    full_name_sql(name, size)
    return name


FullName = Annotated[str, AfterValidator(lambda name: _checked_full(name, 3))]
SchemaName = Annotated[str, AfterValidator(lambda name: _checked_full(name, 2))]
Name = Annotated[str, AfterValidator(_stored)]
Keywords = Annotated[str, AfterValidator(_keywords)]


class Block(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, alias_generator=to_camel)

    @property
    def inputs(self) -> Properties:
        return self.model_dump(by_alias=True, exclude_none=True)


class Resource(Block, ABC):
    altered_in_place: ClassVar[frozenset[str]] = frozenset()  # a change to any other input replaces it
    ignored_after_creation: ClassVar[frozenset[str]] = frozenset()
    preview_feature: ClassVar[str] = ""  # what the provider's settings must enable
    sensitive: ClassVar[frozenset[str]] = frozenset()  # secret in state, however they were given

    @classmethod
    def token(cls) -> str:
        return f"snowflake:index/{cls.__name__[0].lower()}{cls.__name__[1:]}:{cls.__name__}"

    @classmethod
    def imported(cls, identity: str) -> Self | None:
        """What `read` starts from at an import; None if the stand-in cannot import this type."""
        return None

    @property
    @abstractmethod
    def id(self) -> str: ...

    @abstractmethod
    def create(self, account: Account) -> None: ...

    @abstractmethod
    def read(self, account: Account) -> Self | None:
        """The resource with the values that the account has, or None if it is gone."""

    def update(self, account: Account, old: Self) -> None:
        raise NotImplementedError

    @abstractmethod
    def delete(self, account: Account) -> None: ...

    def computed(self, account: Account) -> Properties:
        """The outputs that are not inputs."""
        return {}
