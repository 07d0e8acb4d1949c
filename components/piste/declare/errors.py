"""What a user sees when a declaration is wrong."""

from pulumi import RunError


class DeclarationError(RunError):
    """A declaration that cannot be deployed. Pulumi prints a RunError without a traceback."""
