"""Settings that hold columns or SQL."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from piste.declare.expressions import check_expression
from piste.declare.names import stored_column
from piste.declare.parsing import parse, tokens
from piste.sql.quoting import identifier


def texts(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]


def columns_of(config: Mapping[str, Any], key: str) -> list[str]:
    try:
        return [identifier(stored_column(name)) for name in expressions_of(config, key)]
    except ValueError:
        raise ValueError(f"{key}: {config[key]!r:.80} is not a column; select it under a name, and use that") from None


def expressions_of(config: Mapping[str, Any], key: str) -> list[str]:
    """dbt joins a list's parts with commas, so one of them may hold several. Comments are left out."""
    text, depth = "\n, ".join(texts(config.get(key))), 0
    parts: list[list[Token]] = [[]]
    for token in tokens(text):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if token.token_type == TokenType.COMMA and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    found = [text[part[0].start : part[-1].end + 1] for part in parts if part]
    for expression in found:
        check_expression(f"{key}:", expression, None)
    return found


def columns_in(expressions: list[str]) -> list[str]:
    used = (column for each in expressions for column in parse(f"SELECT {each}")[0].find_all(exp.Column, bfs=False))
    return list(dict.fromkeys(identifier(stored_column(column.this.sql("snowflake"))) for column in used))
