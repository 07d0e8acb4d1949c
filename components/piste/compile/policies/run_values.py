"""Refuses a run value that may be a protected one, since the gate hands it to the steps through the audit."""

from piste.contract.descriptions import Protection
from piste.declare.pipelines.pipeline import Pipeline
from piste.sql.quoting import identifier, qualified
from piste.sql.scanning import tokens
from piste.sql.table_access import access_of


def refuse_protected_values(pipeline: Pipeline, protection: Protection) -> None:
    """Raises ValueError for a run value that may be a protected one."""
    for name, expression in pipeline.run_values.items():
        for read in sorted(access_of(f"SELECT {expression}").reads):
            table = qualified(*read[-2:])
            if table in protection.filtered:
                what = f"{table}, which has a row access policy"
            elif column := _first_used(expression, protection.masked.get(table, [])):
                what = f"{table}.{identifier(column)}, which is masked"
            else:
                continue
            raise ValueError(
                f"run value {name!r} reads {what}, and the audit keeps run values; put its query in the steps instead"
            )


def _first_used(expression: str, columns: list[str]) -> str | None:
    """A star or a position may stand for any."""
    words = [token[0].upper() for token in tokens(expression)]
    takes_any = any(
        word.startswith("$") or (word == "*" and words[at - 2 : at] != ["COUNT", "("]) for at, word in enumerate(words)
    )
    named = {word.strip('"') for word in words}
    return next((column for column in columns if takes_any or column.upper() in named), None)
