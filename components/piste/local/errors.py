"""Errors as Snowflake reports them: a code, an SQLSTATE and a message."""


class SqlError(Exception):
    def __init__(self, code: int, sqlstate: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.sqlstate = sqlstate
        self.message = message
        self.query_id: str | None = None


class AccountError(Exception):
    """The local account cannot be opened, started or stopped."""


def compilation(message: str, code: int = 1003, sqlstate: str = "42000") -> SqlError:
    return SqlError(code, sqlstate, f"SQL compilation error:\n{message}")


def unsupported(what: str) -> SqlError:
    """The error for what Snowflake may accept but the local account does not implement."""
    return SqlError(2, "0A000", f"Unsupported feature: {what} is not implemented by the local account.")


def too_fine(value: str = "a time or timestamp") -> SqlError:
    """Snowflake keeps nanoseconds. Dropping them would make values equal that are not."""
    error = unsupported(f"{value} with digits past the microsecond")
    return SqlError(error.code, error.sqlstate, f"{error.message} Snowflake keeps nine; test here with six at most.")


def missing(kind: str, name: str) -> SqlError:
    sqlstate = "42S02" if kind.upper() in ("TABLE", "VIEW", "OBJECT") else "02000"
    return compilation(f"{kind.capitalize()} '{name}' does not exist or not authorized.", 2003, sqlstate)


def exists(name: str) -> SqlError:
    return compilation(f"Object '{name}' already exists.", 2002, "42710")


def invalid_identifier(name: str) -> SqlError:
    return compilation(f"invalid identifier '{name}'", 904)


def cancelled() -> SqlError:
    return SqlError(604, "57014", "SQL execution canceled")


def refused_in_procedure(what: str) -> SqlError:
    return SqlError(90236, "42601", f"Stored procedure execution error: Unsupported statement type '{what}'.")
