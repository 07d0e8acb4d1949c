"""The suspended tasks with which a deploy says, in the account, what it has begun. Their comments end in a mark."""

from ..sql.quoting import literal, qualified

PREFIX = "PISTE_DEPLOYING_"
FORBIDS_NEW_RUNS = """NOT CONTAINS("comment", ' id=')"""  # the function below, for the rows of a listing


def listing(schema: tuple[str, ...]) -> str:
    """A statement that lists the notes in a schema."""
    return f"SHOW TASKS LIKE {literal(PREFIX + '%')} IN SCHEMA {qualified(*schema)}"


def forbids_new_runs(comment: str | None) -> bool:
    """Whether a graph is half edited, or waits for a deploy to bring it in line with its tables."""
    return " id=" not in (comment or "")  # which only the note of a resource's own change has


def forbids_handover(comment: str | None) -> bool:
    """A hold waits for the run in flight, so that run must be able to go on to its next graph."""
    return forbids_new_runs(comment) and " held=" not in (comment or "")
