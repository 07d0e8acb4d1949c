"""The ways in which SQL may get at rows: by the tables that it names, the routines that it calls, or computed names."""

from dataclasses import dataclass, field

from .quoting import read_literal
from .redirecting import words
from .table_access import Name, access_of

# The commonest words before a bracket, which spare a look for a function of that name.
_BUILT_IN = frozenset((
    "AND", "AS", "AVG", "BY", "CAST", "COALESCE", "COUNT", "COUNT_IF", "CURRENT_DATE", "CURRENT_TIMESTAMP", "EXISTS",
    "FLATTEN", "FROM", "GENERATOR", "IDENTIFIER", "IF", "IFF", "IN", "JOIN", "MAX", "MIN", "NOT", "ON", "OR", "OVER",
    "SELECT", "SPLIT_TO_TABLE", "SUM", "TABLE", "USING", "VALUES", "WHERE",
))  # fmt: skip
_READ_UNNAMED = (
    "RESULT_SCAN",
    "TO_QUERY",
    "SEMANTIC_VIEW",
    "SEARCH_PATH",
    "SYSTEM$REFERENCE",
    "SYSTEM$QUERY_REFERENCE",
)
_BEFORE_A_NEW_ROUTINE = ("CREATE", "REPLACE", "ALTER", "TEMP", "TEMPORARY", "VOLATILE", "SECURE", "AS")
_PADDING = 4  # how far the reader looks past a word


@dataclass
class Reach:
    """Names are stored ones, as far as the SQL gives them. Snowflake's own routines may be among them."""

    tables: set[Name] = field(default_factory=set)
    functions: set[Name] = field(default_factory=set)
    procedures: set[Name] = field(default_factory=set)  # what follows `TABLE(` may be either
    is_computed: bool = False  # whether it may use a table or a routine that its text does not name


def reach_of(sql: str) -> Reach:
    """Also reads the text that EXECUTE IMMEDIATE is given, if that is a constant.

    >>> reach_of("execute immediate 'call a.p(''x'', (select max(f(v)) from t))'")
    Reach(tables={('T',)}, functions={('F',)}, procedures={('A', 'P')}, is_computed=False)
    >>> [reach_of(f"select * from {each}").is_computed for each in ("identifier('t')", "identifier(:t)", "table($t)")]
    [False, True, True]
    """
    reach = Reach()
    _read(sql, reach)
    return reach


def _read(sql: str, reach: Reach) -> None:
    access, found = access_of(sql), words(sql)
    reach.tables |= access.reads | access.writes
    texts = [*(sql[start:end].upper() for start, end, _ in found), *[""] * _PADDING]
    for at, (_, _, name) in enumerate(found):
        if texts[at : at + 2] == ["EXECUTE", "IMMEDIATE"] and _is_constant(texts, at + 2):
            _read(read_literal(sql[found[at + 2][0] :]), reach)
        elif _hides_a_name(texts, at):
            reach.is_computed = True
        elif name and texts[at + 1] == "(" and texts[at + 2] != "+" and not _is_built_in(name):
            if texts[at - 1] == "CALL" or (texts[at - 2], texts[at - 1]) == ("TABLE", "("):
                reach.procedures.add(name)
            if texts[at - 1] != "CALL" and name not in access.writes:  # whose bracket has columns
                reach.functions.add(name)


def _hides_a_name(texts: list[str], at: int) -> bool:
    before, after = texts[at - 1], texts[at + 1 : at + 1 + _PADDING]
    match texts[at]:
        case "IDENTIFIER":  # with a second bracket, it names a routine
            return after[0] == "(" and not (after[1].startswith("'") and after[2] == ")" and after[3] != "(")
        case "TABLE":
            return after[0] == "(" and after[1].startswith((":", "?", "$"))
        case "EXECUTE":
            return after[0] not in ("TASK", "ALERT")
        case "CALL":
            return after[1] != "("
        case "USE":  # which changes what later names mean
            return after[0] != "WAREHOUSE"
        case "PROCEDURE" | "FUNCTION":  # which may be gone before anyone looks
            return before in _BEFORE_A_NEW_ROUTINE
    return texts[at] in _READ_UNNAMED or (before, after[0]) == (".", "(")  # as in `database..function(`


def _is_constant(texts: list[str], at: int) -> bool:
    """Whether a whole expression is plain text. A doubled quote splits one into several tokens."""
    end = at
    while texts[end].startswith("$$") or (texts[end].startswith("'") and "\\" not in texts[end]):
        end += 1
    return end > at and texts[end] in ("", ";", ")", "USING")


def _is_built_in(name: Name) -> bool:
    if len(name) == 1:
        return name[0] in _BUILT_IN or name[0].startswith("SYSTEM$")
    return name[-2] == "INFORMATION_SCHEMA" or name[:-2] == ("SNOWFLAKE",)
