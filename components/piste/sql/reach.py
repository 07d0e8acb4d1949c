"""The ways in which SQL may get at rows: by the tables that it names, the routines that it calls, or computed names."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from .built_ins import FUNCTIONS, KEYWORDS
from .quoting import in_full, parse_name, read_literal
from .redirecting import words
from .scanning import scan
from .table_access import Name, access_of, begins_cte

FUNCTION, PROCEDURE = "FUNCTION", "PROCEDURE"

_READ_UNNAMED = ("TO_QUERY", "SEMANTIC_VIEW", "SEARCH_PATH", "SYSTEM$REFERENCE", "SYSTEM$QUERY_REFERENCE")
_BEFORE_A_NEW_ROUTINE = ("CREATE", "REPLACE", "ALTER", "TEMP", "TEMPORARY", "VOLATILE", "SECURE", "AS")
_BEFORE_A_TABLE = ("INTO", "TABLE", "VIEW", "EXISTS")
_BEFORE_A_COLUMN = (",", ":", "SELECT", "AS", "FROM", "JOIN", "BY", "WHERE", "AND", "OR", "ON")
_PADDING = [""] * 4  # how far the readers look past a word


@dataclass
class Reach:
    """Names are stored ones, as far as the SQL gives them."""

    tables: set[Name] = field(default_factory=set)
    functions: set[Name] = field(default_factory=set)
    procedures: set[Name] = field(default_factory=set)  # what follows `TABLE(` may be either
    is_computed: bool = False  # whether it may use a table or a routine that its text does not name

    def names(self, *schemas: Name) -> set[Name]:
        """In full, in each of the schemas where a bare one is looked for. A routine's has its kind as a fourth part."""
        kinds = {(): self.tables, (FUNCTION,): self.functions, (PROCEDURE,): self.procedures}
        return {(*name, *kind) for kind, names in kinds.items() for name in meant(names, *schemas)}


def reach_of(sql: str) -> Reach:
    """Also reads the text that EXECUTE IMMEDIATE is given, if that is a constant.

    >>> reach_of("execute immediate 'call a.p(''x'', (select max(f(v)) from t))'")
    Reach(tables={('T',)}, functions={('F',)}, procedures={('A', 'P')}, is_computed=False)
    >>> [reach_of(f"select * from {each}").is_computed for each in ("identifier('t')", "identifier(:t)", "table($t)")]
    [False, True, True]
    >>> [reach_of(f"select * from table(result_scan({each}))").is_computed for each in ("last_query_id()", "$id")]
    [False, True]
    """
    reach = Reach()
    _read(sql, reach)
    return reach


def functions_in(sql: str) -> set[Name]:
    """The functions that it calls, other than those known to be Snowflake's.

    >>> sorted(functions_in("with c (a) as (select f(upper(x))::varchar(9) from t u (x)) select d..g(a) from c"))
    [('D', 'PUBLIC', 'G'), ('F',)]
    """
    return {name for name, before in _calls(sql) if before[-1] != "CALL"}


def meant(names: Iterable[Name], *schemas: Name) -> set[Name]:
    return {in_full(name, *schema) for name in names for schema in schemas}


def search_path(schema: Name) -> tuple[Name, Name]:
    """Where a session in that schema looks for a bare name. A view or a function looks only in its own."""
    return schema, (*schema[:-1], "PUBLIC")


def _read(sql: str, reach: Reach) -> None:
    access, found = access_of(sql), words(sql)
    reach.tables |= access.reads | access.writes
    reach.functions |= functions_in(sql)
    reach.procedures |= {name for name, before in _calls(sql) if before[-1] == "CALL" or before == ("TABLE", "(")}
    texts = [*(sql[start:end].upper() for start, end, _ in found), *_PADDING]
    for at in range(len(found)):
        if texts[at : at + 2] == ["EXECUTE", "IMMEDIATE"] and _is_constant(texts, at + 2):
            _read(read_literal(sql[found[at + 2][0] :]), reach)
        elif _hides_a_name(texts, at):
            reach.is_computed = True


def _calls(sql: str) -> Iterator[tuple[Name, tuple[str, str]]]:
    """Each routine's name, with the two words before it."""
    found = [*_PADDING, *(token[0] for token in scan(sql)), *_PADDING]
    texts = [text.upper() for text in found]
    for bracket in (at for at, text in enumerate(texts) if text == "(" and texts[at + 1] != "+"):
        start = bracket - 1
        while "." in texts[start - 1 : start + 1]:
            start -= 1
        before = texts[start - 2], texts[start - 1]
        with suppress(ValueError):  # no name
            name = parse_name("".join(found[start:bracket]).replace("..", ".PUBLIC."))
            is_word = len(name) == 1 and before[-1] != "CALL" and (name[0] in FUNCTIONS or texts[start] in KEYWORDS)
            if not (is_word or _is_snowflakes(name) or _is_no_call(*before) or begins_cte(texts, bracket - 1)):
                yield name, before


def _is_no_call(earlier: str, before: str) -> bool:
    """Whether the next name is a type, a method, a table or an alias with its columns, or that of UNION BY NAME."""
    follows_table = earlier in ("FROM", "JOIN", ".") and (before[:1].isalpha() or before.startswith('"'))
    is_alias = before in (")", "AS", "!") or (follows_table and before not in KEYWORDS)
    return is_alias or before in _BEFORE_A_TABLE or (earlier, before) in ((":", ":"), ("UNION", "BY"), ("ALL", "BY"))


def _hides_a_name(texts: list[str], at: int) -> bool:
    before, after = texts[at - 1], texts[at + 1 : at + 5]
    match texts[at]:
        case "IDENTIFIER" if after[0] == "(":
            is_routine = after[3] == "(" and before not in _BEFORE_A_TABLE
            return is_routine or not (after[1].startswith("'") and after[2] == ")")
        case "TABLE":
            return after[0] == "(" and after[1].startswith((":", "?", "$"))
        case "RESULT_SCAN":  # the session's own results come from statements that are followed
            return after[1] not in ("LAST_QUERY_ID", "-", ")")
        case "EXECUTE" | "CALL" | "USE" if before in _BEFORE_A_COLUMN:
            return False
        case "EXECUTE":
            return after[0] not in ("TASK", "ALERT")
        case "CALL":
            return after[1] != "("
        case "USE":  # which changes what later names mean
            return after[0] != "WAREHOUSE"
        case "PROCEDURE" | "FUNCTION":  # which may be gone before anyone looks
            return before in _BEFORE_A_NEW_ROUTINE
    return texts[at] in _READ_UNNAMED


def _is_constant(texts: list[str], at: int) -> bool:
    """Whether a whole expression is plain text. A doubled quote splits one into several tokens."""
    end = at
    while texts[end].startswith("$$") or (texts[end].startswith("'") and "\\" not in texts[end]):
        end += 1
    return end > at and texts[end] in ("", ";", ")", "USING")


def _is_snowflakes(name: Name) -> bool:
    if len(name) == 1:
        return name[0].startswith("SYSTEM$")
    return name[-2] == "INFORMATION_SCHEMA" or name[:-2] == ("SNOWFLAKE",)
