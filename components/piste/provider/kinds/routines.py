"""Functions, and what procedures share with them: an identity with the arguments' types, and a zip of code."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from piste.provider.account import Row
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.kinds.base import Live, ObjectKind
from piste.provider.operation import Operation
from piste.provider.roles import rows_if_seen
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.procedure import Argument, FunctionSpec, RoutineSpec, names_and_types
from piste.sql.column_types import parse_type
from piste.sql.quoting import block_literal, identifier, literal, literals, parse_name, qualified, stage_path
from piste.sql.scanning import same_sql

R = TypeVar("R", bound=RoutineSpec)
Properties = Mapping[str, str]

_SIZE = re.compile(r"\(\d[\d, ]*\)")
_WORD_AND_SIZE = re.compile(r"([^\s,()]+)(?:\(([\d,]+)\))?")
_LONGEST = ({"16777216", "134217728"}, {"8388608", "67108864"})


class RoutineKind(ObjectKind[R]):
    listing: str

    def replacing(self, old: R, new: R) -> list[str]:
        return super().replacing(old, new) + (["arguments"] if old.signature != new.signature else [])

    def blank(self, identity: str) -> R:
        try:
            name, _, types = _SIZE.sub("", identity).rpartition("(")
            bases = [parse_type(kind).base for kind in types.removesuffix(")").split(",") if kind.strip()]
        except ValueError:
            raise DeployError(f"write the id {identity!r} as database.schema.name(TYPE, TYPE)") from None
        return self.located(name).replace(arguments=tuple(Argument(name="", type=base) for base in bases), returns="")

    def read(self, op: Operation, like: R) -> Live[R] | None:
        for row in op.account.find(self.listing, like.path):
            if row["is_builtin"] != "Y" and signature_in(row["arguments"], row["name"]) == like.signature:
                comment, mark = split_comment(row["description"])
                rows = op.account.query(f"DESCRIBE {self.keyword} {like.identity}")
                properties = {row["property"]: row["value"] or "" for row in rows}
                arguments = names_and_types(properties["signature"].strip()[1:-1])
                spec = self.described(op, like, properties).replace(
                    arguments=tuple(Argument(name=_argument_name(name), type=kind) for name, kind in arguments),
                    returns=properties["returns"],
                    language=properties["language"].lower(),
                    comment="" if comment == f"user-defined {self.keyword.lower()}" else comment,
                )
                inexpressible, repository = _inexpressible(row, properties), _repository(properties)
                return Live(self.respelled(spec, like), mark, inexpressible=inexpressible, repository=repository)
        return None

    def described(self, op: Operation, like: R, properties: Properties) -> R:
        """`like` with what DESCRIBE says of its code."""
        imports = sorted(_import(like, path) for path in _pieces(properties.get("imports", "")))
        code: dict[str, str] = {}
        if like.code and _zip(like) in imports:
            imports.remove(_zip(like))
            code = like.code if like.code_path in _uploaded(op, like) else {}
        secrets = json.loads(properties.get("secrets") or "null") or {}
        integrations = _pieces(properties.get("external_access_integrations", ""))
        anaconda, others = (_pieces(properties.get(name, "")) for name in ("packages", "artifact_repository_packages"))
        return like.replace(
            handler=properties.get("handler") or None,
            body=properties.get("body") or None,
            code=code,
            imports=tuple(imports),
            packages=tuple(sorted(anaconda + [each for each in others if each not in anaconda])),
            runtime_version=properties.get("runtime_version") or None,
            secrets={alias: qualified(*parse_name(name)) for alias, name in secrets.items()},
            external_access_integrations=tuple(sorted(qualified(*parse_name(name)) for name in integrations)),
        )

    def respelled(self, old: R, new: R) -> R:
        equivalent = {
            "arguments": len(old.arguments) == len(new.arguments)
            and all(
                was.name == now.name and _same_type(was.type, now.type)
                for was, now in zip(old.arguments, new.arguments, strict=True)
            ),
            "returns": _same_type(old.returns, new.returns),
            "packages": _pieces(",".join(old.packages).lower()) == _pieces(",".join(new.packages).lower()),
        }
        same = {field: getattr(new, field) for field, same in equivalent.items() if same}
        return old.replace(adopt=new.adopt, **same)

    def head(self, spec: R) -> str:
        return f"{self.keyword} {spec.address}({', '.join(f'{each.name} {each.type}' for each in spec.arguments)})"

    def python_clauses(self, live: Live[R] | None, new: R) -> list[str]:
        if new.language != "python":
            return []
        lines = []
        lines.append(f"RUNTIME_VERSION = {literal(new.runtime_version)}")
        if live and live.repository:  # what OR ALTER makes of a default that is left out is not documented
            lines.append(f"ARTIFACT_REPOSITORY = {live.repository}")
        lines.append(f"PACKAGES = ({literals(new.packages)})")
        if imports := [_zip(new), *new.imports] if new.code else new.imports:
            lines.append(f"IMPORTS = ({literals(imports)})")
        lines.append(f"HANDLER = {literal(new.handler)}")
        if new.external_access_integrations:
            lines.append(f"EXTERNAL_ACCESS_INTEGRATIONS = ({', '.join(new.external_access_integrations)})")
        if bound := [f"{literal(alias)} = {secret}" for alias, secret in new.secrets.items()]:
            lines.append(f"SECRETS = ({', '.join(bound)})")
        return lines

    def apply(self, op: Operation, live: Live[R] | None, new: R, old: R | None) -> None:
        if live and live.spec.replace(comment=new.comment) != new:
            self.refuse_inexpressible(live)
        if live and new.code and (live.spec.stage, live.spec.code) == (new.stage, new.code):
            super().apply(op, live, new, old)
            return
        uploaded = _uploaded(op, new)
        if new.code and new.code_path not in uploaded:
            source = literal("file://" + new.code_path.removeprefix(new.code_folder))
            put = f"PUT {source} {stage_path(str(new.stage), new.code_folder)} AUTO_COMPRESS = FALSE"
            op.account.upload(put, op.program.zips[new.code_path])
        try:
            super().apply(op, live, new, old)
        except StatementFailed:
            if live is None:
                self.tidy(op, new)
            raise
        # The previous zip stays for calls that are running, until the next change.
        for path in sorted(uploaded - {new.code_path, old and old.code_path}):
            op.account.query(f"REMOVE {stage_path(str(new.stage), path)}")
        if old and old.stage != new.stage:
            self.tidy(op, old)

    def tidy(self, op: Operation, old: R) -> None:
        if _uploaded(op, old):
            op.account.query(f"REMOVE {stage_path(str(old.stage), old.code_folder)}")


def _zip(spec: RoutineSpec) -> str:
    return f"@{spec.stage}/{spec.code_path}"


def _uploaded(op: Operation, spec: RoutineSpec) -> set[str]:
    rows = rows_if_seen(op.account, f"LIST {stage_path(spec.stage, spec.code_folder)}") if spec.stage else []
    return {spec.code_folder + row["name"].rpartition("/")[2] for row in rows}


def _import(like: RoutineSpec, path: str) -> str:
    with suppress(ValueError):
        return like.staged_file(path)
    return path


def _pieces(listed: str) -> list[str]:
    """The items of DESCRIBE's `[a, b]` or `['a','b']`."""
    pieces = (piece.strip(" '") for piece in listed.removeprefix("[").removesuffix("]").split(","))
    return [] if listed == "null" else sorted(filter(None, pieces))


def _repository(properties: Properties) -> str | None:
    name = properties.get("artifact_repository", "")
    return None if name in ("", "null") else qualified(*parse_name(name))


def _inexpressible(row: Row, properties: Properties) -> tuple[str, ...]:
    def given(name: str) -> bool:
        return (properties.get(name) or row.get(name) or "") not in ("", "[]", "{}", "null")

    is_python = properties["language"].upper() == "PYTHON"
    features = {
        "argument defaults": row["min_num_arguments"] != row["max_num_arguments"],
        "secrets": given("secrets") and not is_python,
        "external access integrations": given("external_access_integrations") and not is_python,
        "SECURE": row.get("is_secure") == "Y",
        "MEMOIZABLE": row.get("is_memoizable") == "Y",
        "RETURNS NULL ON NULL INPUT": properties.get("null handling") == "RETURNS NULL ON NULL INPUT",
    }
    return tuple(name for name, present in features.items() if present)


def signature_in(arguments: str, name: str) -> str:
    """The argument types in SHOW's `NAME(VARCHAR, DEFAULT NUMBER) RETURN ...`."""
    types = _SIZE.sub("", arguments[len(name) :].partition(" RETURN ")[0]).rpartition("(")[2]
    return "(" + ", ".join(word for word in re.findall(r"\w+", types) if word not in ("DEFAULT", "OUT")) + ")"


def _argument_name(reported: str) -> str:
    return reported if reported.startswith('"') else identifier(reported)


def _same_type(reported: str, declared: str) -> bool:
    """Whether two types agree. Snowflake may report one without its size, or with today's largest."""
    was, now = (_WORD_AND_SIZE.findall(text.replace(", ", ",")) for text in (reported, declared))
    return len(was) == len(now) and all(
        word == other and (size in ("", wanted) or {size, wanted} in _LONGEST)
        for (word, size), (other, wanted) in zip(was, now, strict=True)
    )


class FunctionKind(RoutineKind[FunctionSpec]):
    spec = FunctionSpec
    keyword = "FUNCTION"
    listing = "USER FUNCTIONS"

    def described(self, op: Operation, like: FunctionSpec, properties: Properties) -> FunctionSpec:
        # DESCRIBE need not tell a SQL function's.
        immutable = properties["volatility"] == "IMMUTABLE" if "volatility" in properties else like.immutable
        return super().described(op, like, properties).replace(immutable=immutable)

    def respelled(self, old: FunctionSpec, new: FunctionSpec) -> FunctionSpec:
        was, now = old.body or "", new.body or ""
        same = same_sql(was, now) if old.language == "sql" else was.strip() == now.strip()
        return super().respelled(old, new).replace(body=new.body if same else old.body)

    def plan(self, live: Live[FunctionSpec] | None, new: FunctionSpec, mark: Mark) -> list[str]:
        comment = marked(new.comment, mark)
        if live and live.spec.replace(comment=new.comment) == new:
            return [] if (live.spec.comment, live.mark) == (new.comment, mark) else [self.set_comment(new, comment)]
        lines = [f"CREATE OR REPLACE {self.head(new)}", "COPY GRANTS"] if live else [f"CREATE {self.head(new)}"]
        lines += [f"RETURNS {new.returns}", f"LANGUAGE {new.language.upper()}"]
        lines += ["IMMUTABLE"] if new.immutable else []
        lines += [*self.python_clauses(live, new), f"COMMENT = {literal(comment)}"]
        return ["\n".join([*lines, f"AS {block_literal(new.body)}"] if new.body else lines)]
