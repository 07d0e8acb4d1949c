"""The tables that a statement reads and writes.

sqlglot reads neither Scripting blocks nor much of Snowflake's DDL, so this goes by the keyword before each name.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from .quoting import BARE_NAME, QUOTED_NAME, parse_name
from .scanning import tokens

Name = tuple[str, ...]

_PART = f"(?:{QUOTED_NAME.pattern}|{BARE_NAME.pattern})"
_NAME = re.compile(rf"{_PART}(?:\s*\.\.?\s*{_PART}){{0,2}}(?P<call>(?=\s*\())?")
_BEFORE_A_NAME = ("TABLE", "IF", "NOT", "EXISTS")
_NO_NAMES = ("LATERAL", "VALUES", "SET", "SELECT")
_AFTER_FROM = (
    "WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT", "SELECT", "VALUES", "SET", "START", "CONNECT", "WINDOW",
)  # fmt: skip
_AFTER_NTH_VALUE = ("OVER", "IGNORE", "RESPECT")  # and its FROM FIRST or FROM LAST
_TEMPORARY = ("TEMP", "TEMPORARY", "VOLATILE")


@dataclass
class Access:
    """The tables that statements touch. Names are stored ones, as far as the SQL gives them."""

    reads: set[Name] = field(default_factory=set)
    fills: set[Name] = field(default_factory=set)  # made, or given new or changed rows
    clears: set[Name] = field(default_factory=set)  # by DELETE, TRUNCATE or DROP
    temporary: set[Name] = field(default_factory=set)  # made for the session

    @property
    def writes(self) -> set[Name]:
        return self.fills | self.clears


@dataclass
class _Level:
    """What is known inside one pair of brackets."""

    is_query: bool = False  # FROM is also a word of EXTRACT, REVOKE and others
    in_from: bool = False
    verb: str = ""  # of DDL whose object is yet to come
    defines: set[Name] = field(default_factory=set)  # the CTE whose query this is


def access_of(*statements: str) -> Access:
    """What the statements name. SQL that they build as text or reach through a procedure is not seen.

    >>> found = access_of("insert into a.b select extract(year from t.day) from c.d t, c.e")
    >>> sorted(found.reads), found.writes
    ([('C', 'D'), ('C', 'E')], {('A', 'B')})
    >>> access_of("with t as (select * from t), r (n) as (select 1 union all select n from r) select * from r").reads
    {('T',)}
    """
    access = Access()
    for statement in statements:
        _Reader(statement, access).read()
    return access


def begins_cte(words: Sequence[str], at: int) -> bool:
    """Whether the word is the name of one, which may have a list of columns. The last of the words is empty."""
    after = at + 1
    if words[after] == "(":
        while words[after] not in (")", ""):
            after += 1
        after += 1
    return tuple(words[after : after + 2]) == ("AS", "(")


class _Reader:
    def __init__(self, sql: str, access: Access) -> None:
        self.sql, self.access, self.found = sql, access, tokens(sql)
        self.words = [*(token[0].upper() for token in self.found), "", "", ""]
        self.ctes: set[Name] = set()  # those that a name may mean by now

    def read(self) -> None:
        levels, declared = [_Level()], set[Name]()
        for at, word in enumerate(self.words[:-3]):
            before = self.words[at - 1]
            if word == "(":
                joins = levels[-1].in_from and before in ("FROM", "JOIN")
                joins = joins and self.words[at + 1] not in ("SELECT", "WITH")
                levels.append(_Level(in_from=joins))
                if joins:
                    self._note(self.access.reads, at + 1)
                elif before == "AS":
                    levels[-1].defines, declared = declared, set()
            elif word == ")" and len(levels) > 1:
                self.ctes |= levels.pop().defines
            elif word == "UNION":  # after which a CTE may read itself
                self.ctes |= levels[-1].defines
            elif word == ";":
                levels, self.ctes = [_Level()], set()
            elif before in ("WITH", "RECURSIVE", ",") and begins_cte(self.words, at):
                self._note(declared, at)
            elif before not in (".", ":"):
                self._keyword(at, levels[-1])

    def _keyword(self, at: int, level: _Level) -> None:
        access, word, before = self.access, self.words[at], self.words[at - 1]
        level.is_query |= word in ("SELECT", "UPDATE", "DELETE", "MERGE", "COPY")
        if word in _AFTER_FROM:
            level.in_from = False
        elif word == "TRUNCATE" or (before, word) == ("DELETE", "FROM"):
            self._note(access.clears, at + 1)
        elif word == "INTO" or (word == "UPDATE" and before != "FOR") or (before, word) == ("SWAP", "WITH"):
            level.in_from = False
            self._note(access.fills, at + 1)
        elif (
            (word == "FROM" and level.is_query and before != "DISTINCT" and self.words[at + 2] not in _AFTER_NTH_VALUE)
            or word == "JOIN"
            or (word == "USING" and level.is_query and self.words[at + 1] != "(")
        ):
            level.in_from = True
            self._note(access.reads, at + 1)
        elif word == "CLONE" or (word == "," and level.in_from):
            self._note(access.reads, at + 1)
        elif word in ("CREATE", "ALTER", "DROP"):
            level.verb = word
        elif word in ("TABLE", "VIEW") and level.verb:
            self._note(access.clears if level.verb == "DROP" else access.fills, at + 1)
            if before in _TEMPORARY:
                self._note(access.temporary, at + 1)
            level.verb = ""

    def _note(self, names: set[Name], at: int) -> None:
        words = self.words
        while words[at] in _BEFORE_A_NAME and words[at + 1] not in ("(", "."):
            at += 1
        text = ""
        if words[at] in ("IDENTIFIER", "TABLE") and words[at + 1] == "(":
            text = self.found[at + 2][0][1:-1] if words[at + 2].startswith("'") else ""
        elif words[at] and words[at] not in _NO_NAMES and (name := _NAME.match(self.sql, self.found[at].start())):
            is_function = name["call"] is not None and names is self.access.reads
            text = "" if is_function else name[0]
        with suppress(ValueError):  # no name, or a stage's path
            parts = parse_name(text.replace("..", ".PUBLIC."))
            if not (names is self.access.reads and parts in self.ctes):
                names.add(parts)
