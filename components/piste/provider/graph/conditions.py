"""A task's WHEN, as it is sent and compared."""

from collections.abc import Sequence

from piste.sql.quoting import in_full, literal, parse_name, qualified, read_literal
from piste.sql.scanning import tokens, watches_stream


def with_full_stream_names(condition: str | None, schema: Sequence[str]) -> str | None:
    """The condition, with its streams named in full.

    Snowflake does not say whether a short name is the task's or the deploying session's, which has no database.

    >>> with_full_stream_names("system$stream_has_data('raw.new') or system$stream_has_data('own')", ("D", "S"))
    "system$stream_has_data('D.RAW.NEW') or system$stream_has_data('D.S.OWN')"
    """
    if not (condition and watches_stream(condition)):
        return condition
    found = tokens(condition)
    for function, _, argument in reversed([*zip(found, found[1:], found[2:], strict=False)]):
        if function[0].upper() == "SYSTEM$STREAM_HAS_DATA" and (name := _short_name(argument[0])):
            full = literal(qualified(*in_full(name, *schema)))
            condition = condition[: argument.start()] + full + condition[argument.end() :]
    return condition


def same_condition(one: str | None, other: str | None, schema: Sequence[str] = ()) -> bool:
    """With the task's schema, a stream's short name is the same as its full one."""
    if one != other and schema:
        one, other = with_full_stream_names(one, schema), with_full_stream_names(other, schema)
    return one == other or _words(one) == _words(other)


def _short_name(argument: str) -> tuple[str, ...]:
    try:
        name = parse_name(read_literal(argument))
    except ValueError:  # Snowflake will say what is wrong with it
        return ()
    return name if len(name) < 3 else ()


def _words(text: str | None) -> list[str]:
    return [token[0] if token[0][0] in "'\"$" else token[0].upper() for token in tokens(text or "")]
