"""Parsing with sqlglot, set to leave function calls as they were written."""

import re
from functools import lru_cache
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.snowflake import SnowflakeParser

from piste.local.errors import compilation, unsupported
from piste.local.syntax import windows
from piste.local.syntax.tokens import tokenize
from piste.local.syntax.types import INTERVAL_FIELDS, SqlType

_DIALECT = Snowflake()
_LONGEST_CACHED = 20_000
_UNREADABLE = re.compile(r"\b(RESAMPLE|SEMANTIC_VIEW)\s*\(", re.IGNORECASE)  # valid, but not to sqlglot
_NOT_NULL_MEMBERS = re.compile(r"\b(ARRAY|MAP)\s*\((?:[^()]|\([^()]*\))*\bNOT\s+NULL\s*\)", re.IGNORECASE)  # likewise
_AFTER_EXPRESSIONS = {TokenType.COMMA, TokenType.R_PAREN, TokenType.ALIAS}
_PARTS = {
    "when": "time travel",
    "match": "MATCH_RECOGNIZE",
    "locks": "FOR UPDATE",
    "join_mark": "an outer join by (+)",
    "action": "RENAME FIELDS or ADD FIELDS",
}
INTERVAL_TYPE = "interval type"  # in the meta of INTERVAL '1' DAY, which unlike INTERVAL '1 day' has one
ALL_BY_NAME = "ALL BY NAME"


class _Parser(SnowflakeParser):
    FUNCTIONS: ClassVar[dict[str, Any]] = {name: SnowflakeParser.FUNCTIONS[name] for name in ("TABLE", "IDENTIFIER")}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SnowflakeParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT", "POSITION")
    } | {
        "DIRECTORY": lambda self: exp.Anonymous(this="DIRECTORY", expressions=[self._stage_name()]),
        "DATE_PART": lambda self: self._date_part(),
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SnowflakeParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE", "CONNECT_BY_ROOT")
    }
    LAMBDAS: ClassVar[dict[TokenType, Any]] = SnowflakeParser.LAMBDAS | {
        TokenType.ARROW: lambda self, arguments: self._lambda(arguments)
    }

    def _lambda(self, arguments: list[exp.Expr]) -> exp.Expr:
        """sqlglot's own puts the arguments into the body, with no regard to case or to inner lambdas."""
        declared = [exp.ColumnDef(this=a.this, kind=a.to) if isinstance(a, exp.Cast) else a for a in arguments]
        return self.expression(exp.Lambda(this=self._parse_disjunction(), expressions=declared))

    def _date_part(self) -> exp.Expr | None:
        if self._next and self._next.token_type == TokenType.FROM:
            return self._parse_extract()
        return exp.Anonymous(this="DATE_PART", expressions=self._parse_csv(self._parse_disjunction))

    def _interval_field(self) -> str | None:
        word = self._curr.text.upper().removesuffix("S") if self._curr else ""
        if word not in INTERVAL_FIELDS or self._curr.token_type in (TokenType.STRING, TokenType.IDENTIFIER):
            return None
        self._advance()
        if not self._match(TokenType.L_PAREN, advance=False):
            return word
        return f"{word}({','.join(size.name for size in self._parse_wrapped_csv(self._parse_number))})"

    def _interval_type(self) -> str | None:
        first = self._interval_field()
        if first and self._match_text_seq("TO"):
            return f"INTERVAL {first} TO {self._interval_field()}"
        return first and f"INTERVAL {first}"

    def _parse_interval(self, *args: Any, **options: Any) -> Any:
        start = self._index
        if self._match_pair(TokenType.INTERVAL, TokenType.STRING):
            text = self._prev.text
            if type_ := self._interval_type():
                node = exp.Interval(this=exp.Literal.string(text), unit=exp.var(type_.removeprefix("INTERVAL ")))
                node.meta[INTERVAL_TYPE] = type_
                return node
            self._retreat(start)
        return super()._parse_interval(*args, **options)

    def _parse_types(self, *args: Any, **options: Any) -> exp.Expr | None:
        """sqlglot takes no precision in an interval's type."""
        start = self._index
        if self._match(TokenType.INTERVAL):
            if type_ := self._interval_type():
                return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=exp.var(type_))
            self._retreat(start)
        return super()._parse_types(*args, **options)

    def _stage_name(self) -> exp.Expr:
        quoted = self._match(TokenType.STRING)
        return exp.Literal.string(self._prev.text if quoted else self._parse_location_path().name)

    def _parse_connect_with_prior(self) -> exp.Expr | None:
        # sqlglot's own changes a table that all threads share, and takes no commas.
        prior = {"PRIOR": lambda self: exp.Prior(this=self._parse_bitwise())}
        vars(self)["NO_PAREN_FUNCTION_PARSERS"] = _Parser.NO_PAREN_FUNCTION_PARSERS | prior
        conditions = self._parse_csv(self._parse_disjunction)
        vars(self).pop("NO_PAREN_FUNCTION_PARSERS", None)
        return exp.and_(*conditions, copy=False) if conditions else None

    def _parse_function_args(self, alias: bool = False) -> list[exp.Expr]:
        """Also reads the SQL standard's SUBSTRING(text FROM start FOR length)."""
        is_substring = self._tokens[self._index - 2].text.upper() == "SUBSTRING"
        arguments = super()._parse_function_args(alias)
        for word in (TokenType.FROM, TokenType.FOR) if is_substring and len(arguments) == 1 else ():
            if not self._match(word):
                break
            arguments += self._parse_csv(self._parse_bitwise)
        return arguments

    def _parse_window(self, this: exp.Expr | None, alias: bool = False) -> exp.Expr | None:
        from_last = False
        if isinstance(this, exp.Anonymous) and this.name.upper() == "NTH_VALUE":
            from_last = not self._match_text_seq("FROM", "FIRST") and bool(self._match_text_seq("FROM", "LAST"))
        window = super()._parse_window(this, alias)
        if from_last and isinstance(window, exp.Window):
            windows.reverse(window)
        return window

    def _parse_star(self) -> exp.Expr | None:
        """Reads MERGE's ALL BY NAME where sqlglot expects the `*` of other dialects."""
        return exp.var(ALL_BY_NAME) if self._match_text_seq("ALL", "BY", "NAME") else super()._parse_star()

    def _parse_join(self, *args: Any, **options: Any) -> exp.Join | None:
        join = super()._parse_join(*args, **options)
        if join and join.args.get("directed") and self._match_texts(("FIRST", "LAST")):
            self._parse_wrapped_id_vars()  # which side is read first changes no row
        return join

    def _parse_table_alias(self, *args: Any, **options: Any) -> exp.TableAlias | None:
        """sqlglot takes a PIVOT that follows VALUES for its alias."""
        is_keyword = self._curr and self._curr.token_type in (TokenType.PIVOT, TokenType.UNPIVOT)
        if is_keyword and self._next and self._next.text.upper() in ("(", "INCLUDE", "EXCLUDE"):
            return None
        return super()._parse_table_alias(*args, **options)

    def _parse_derived_table_values(self, *args: Any, **options: Any) -> exp.Values | None:
        values = super()._parse_derived_table_values(*args, **options)
        if values and (pivots := self._parse_pivots()):
            values.set("pivots", pivots)
        return values

    def _parse_disjunction(self) -> exp.Expr | None:
        """Most expressions are one name or constant, which need not pass through every level of precedence."""
        atom = self._parse_atom() if self._next.token_type in _AFTER_EXPRESSIONS else None
        return super()._parse_disjunction() if atom is None else atom

    def _parse_expression(self) -> exp.Expr | None:
        first = self._curr
        node = super()._parse_expression()
        if node:  # a result column without an alias is named after its text
            node.meta["text"] = self.sql[first.start : self._prev.end + 1]
        return node


def parse(text: str) -> exp.Expr:
    """A statement's tree. It may be shared with other statements, so copy it before any change."""
    return (_parse if len(text) <= _LONGEST_CACHED else _parse.__wrapped__)(text)


@lru_cache(maxsize=512)
def _parse(text: str) -> exp.Expr:
    try:
        tokens = _DIALECT.tokenize(text)
        for token in tokens if "\\" in text else ():
            if token.token_type == TokenType.STRING:  # sqlglot keeps the backslash of an unknown escape
                token.text = tokenize(text[token.start : token.end + 1])[0].value
        trees = [tree for tree in _Parser(dialect=_DIALECT).parse(tokens, text) if tree]
    except ParseError as error:
        if construct := _UNREADABLE.search(text):
            raise unsupported(construct[1].upper()) from error
        if construct := _NOT_NULL_MEMBERS.search(text):
            raise unsupported(f"NOT NULL in the type {construct[1].upper()}") from error
        at: dict[str, Any] = error.errors[0] if error.errors else {"line": 1, "col": 0, "highlight": ""}
        column = max(at["col"] - len(at["highlight"]), 0)
        problem = f"syntax error line {at['line']} at position {column} unexpected '{at['highlight']}'."
        raise compilation(problem) from error
    except TokenError as error:
        raise compilation(f"parse error: {error}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # how sqlglot fails on some malformed text
        raise compilation("syntax error: the statement cannot be parsed.") from error
    if len(trees) != 1:
        raise compilation(f"Expected one statement, got {len(trees)}.")
    if "**" in text:
        _spread(trees[0])
    return trees[0]


def _spread(tree: exp.Expr) -> None:
    """Puts the items of each `** [...]` in its place. sqlglot reads it as `*` times an array."""
    for node in [node for node in tree.find_all(exp.Mul) if isinstance(node.this, exp.Star)]:
        array, parent = node.expression, node.parent
        is_listed = isinstance(parent, exp.In | exp.Anonymous) and node.arg_key == "expressions"
        if not parent or not is_listed or not isinstance(array, exp.Array) or not array.expressions:
            raise unsupported("the spread operator on anything but [a, b, ...] in IN or among a function's arguments")
        parent.set("expressions", array.expressions, node.index)


def snippet(node: exp.Expr) -> str:
    return node.sql("snowflake")[:80]


def understood(node: exp.Expr, *parts: str) -> None:
    """Refuse a node that has any part but these, so that no clause is ever ignored."""
    for key, value in node.args.items():
        if value and key not in parts:
            what = _PARTS.get(key, key.strip("_").upper())
            raise unsupported(f"{what} in '{snippet(node)}'")


def identifier(node: exp.Expr) -> str:
    return node.name if node.args.get("quoted") else node.name.upper()


def data_type(node: exp.Expr) -> SqlType:
    return SqlType.parse(node.sql("snowflake"))
