"""FLATTEN, SPLIT_TO_TABLE and STRTOK_SPLIT_TO_TABLE: the table functions that make rows of one value's parts."""

import re
from dataclasses import dataclass

from sqlglot import exp

from piste.local.core.duckdb_sql import refuse, string
from piste.local.core.objects import only
from piste.local.core.results import Relation
from piste.local.errors import compilation
from piste.local.sql import expressions, functions, variants
from piste.local.sql.functions import members
from piste.local.sql.functions.calls import semistructured_argument
from piste.local.sql.scopes import Scope
from piste.local.syntax.types import INTEGER, TEXT, VARIANT, Column, SqlType

_PARAMETERS = {
    "FLATTEN": ("INPUT", "PATH", "OUTER", "RECURSIVE", "MODE"),
    "SPLIT_TO_TABLE": ("STRING", "DELIMITER"),
    "STRTOK_SPLIT_TO_TABLE": ("STRING", "DELIMITER_LIST"),
}


@dataclass(frozen=True)
class Parts:
    """How one call makes its rows. UNNEST in a select list keeps their order, which a lateral join does not."""

    whole: str  # the value to take apart
    unnests: str  # a select list over `whole`
    outputs: dict[str, tuple[str, SqlType]]  # each column but SEQ, over that list

    @property
    def columns(self) -> list[Column]:
        return [Column("SEQ", INTEGER), *(Column(name, type_) for name, (_, type_) in self.outputs.items())]

    def values(self, seq: str) -> list[str]:
        return [f"{seq}::{INTEGER.duckdb}", *(sql for sql, _ in self.outputs.values())]

    def rows(self, source: str) -> str:
        """A subquery with each row of the source once for each of its parts."""
        return f"(SELECT *, {self.unnests} FROM (SELECT *, {self.whole} AS whole FROM {source}))"


def is_call(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.upper() in _PARAMETERS


def is_outer(call: exp.Expr) -> bool:
    named = (item for item in call.expressions if isinstance(item, exp.Kwarg))
    return any(item.this.name.upper() == "OUTER" and item.expression == exp.true() for item in named)


def alone(scope: Scope, call: exp.Expr) -> Relation:
    """The rows of a call that has no table before it. One that reads an outer query's row cannot number that."""
    parts = parts_of(scope, call)
    tables = set(re.findall(r'\b(t\d+)\."', parts.whole))
    is_correlated = any(not re.search(rf"\b{table}\b(?!\.)", parts.whole) for table in tables)
    seq = refuse(f"reading the SEQ of {call.name.upper()} in a correlated subquery") if is_correlated else "1"
    return Relation(f"SELECT {', '.join(parts.values(seq))} FROM {parts.rows('(SELECT NULL)')}", parts.columns)


def may_read_seq(source: exp.Expr) -> bool:
    """Whether the query could read a call's SEQ. Numbering rows keeps filters from running before the joins."""
    for node in (source.parent_select or source.root()).walk():
        if isinstance(node, exp.Parameter | exp.DynamicIdentifier):
            return True
        if isinstance(node, exp.Identifier) and (node.name.upper() == "SEQ" or node.arg_key == "columns"):
            return True
        if isinstance(node, exp.Star) and not (node.parent and node.parent.name.upper() == "COUNT"):
            return True
        if isinstance(node, exp.Join) and node.method:
            return True
    return False


def parts_of(scope: Scope, call: exp.Expr) -> Parts:
    name = call.name.upper()
    parameters = _PARAMETERS[name]
    if len(call.expressions) > len(parameters):
        raise compilation(f"too many arguments for function [{name}], got {len(call.expressions)}", 939, "22023")
    nodes = dict(
        (item.this.name.upper(), item.expression) if isinstance(item, exp.Kwarg) else (parameter, item)
        for parameter, item in zip(parameters, call.expressions, strict=False)
    )
    only(nodes, parameters, name)
    for parameter in parameters[: 2 if name == "SPLIT_TO_TABLE" else 1]:
        if parameter not in nodes:
            raise compilation(f"missing required argument [{parameter}] for function [{name}]", 937, "42601")
    if name == "FLATTEN":
        return _flatten(scope, nodes)
    given = [nodes[parameter] for parameter in parameters if parameter in nodes]
    if name == "SPLIT_TO_TABLE":
        text, delimiter = (expressions.compile_value(scope, node).text for node in given)
        texts = f"if({delimiter} = '', [{text}], string_split({text}, {delimiter}))"
        texts = f"CASE WHEN {text} IS NOT NULL AND {delimiter} IS NOT NULL THEN {texts} END"
    else:
        texts = f"json_extract_string({functions.apply(scope, 'STRTOK_TO_ARRAY', given).sql}, '$[*]')"
    outputs = {"INDEX": (f"i::{INTEGER.duckdb}", INTEGER), "VALUE": ("v", TEXT)}
    return Parts(texts, "unnest(range(1, len(whole) + 1)) i, unnest(whole) v", outputs)


def _flatten(scope: Scope, nodes: dict[str, exp.Expr]) -> Parts:
    given = nodes.pop("INPUT")
    options = {key: expressions.constant(scope, node, "FLATTEN") for key, node in nodes.items()}
    path, mode = str(options.get("PATH") or ""), str(options.get("MODE", "BOTH")).upper()
    if mode not in ("OBJECT", "ARRAY", "BOTH"):
        raise compilation(f"invalid value '{mode}' for FLATTEN's MODE", 1008, "22023")
    subject = (
        functions.apply(scope, "GET_PATH", [given, nodes["PATH"]]) if path else expressions.compile_value(scope, given)
    )
    if options.get("RECURSIVE"):
        unnests = f"unnest({_descendants(string(path), mode)}) part"
        key, place, index, value = "part.k", f"coalesce(part.place, {string(path)})", "part.i", "part.v"
        this = "coalesce(part.this, whole)"
    else:
        unnests = _children("whole", mode)
        key, place, index, value, this = "k", _place(string(path)), "i", "v", "whole"
    if options.get("OUTER"):  # several UNNESTs run side by side, padded with NULL
        unnests += ", unnest([1])"
    outputs = {"KEY": (key, TEXT), "PATH": (place, TEXT), "INDEX": (f"{index}::{INTEGER.duckdb}", INTEGER)}
    outputs |= {"VALUE": (value, VARIANT), "THIS": (this, VARIANT)}
    if subject.type.kind in ("STRUCTURED ARRAY", "MAP") and not options.get("RECURSIVE"):
        key_type, value_type = subject.type.members[0].type, subject.type.members[-1].type
        outputs["VALUE"] = members.member(value, value_type).sql, value_type
        if subject.type.kind == "MAP":
            outputs["KEY"] = f"{key}::{key_type.duckdb}", key_type
    return Parts(semistructured_argument(members.plain(subject)).sql, unnests, outputs)


def _children(whole: str, mode: str) -> str:
    """A select list that gives the key `k` or index `i`, and the value `v`, of each of a value's own parts."""
    keys = "[]::VARCHAR[]" if mode == "ARRAY" else f"json_keys({whole})"
    values = "[]::JSON[]" if mode == "ARRAY" else f"json_extract({whole}, '$.*')"
    items = "[]::JSON[]" if mode == "OBJECT" else variants.slots(whole)
    places = f"list_transform({items}, lambda item, n: if(item = {variants.HOLE}, -1, n - 1))"  # undefined has no row
    places, items = f"list_filter({places}, lambda n: n >= 0)", f"list_filter({items}, lambda e: e <> {variants.HOLE})"
    return f"unnest({keys}) k, unnest({places}) i, unnest({values} || {items}) v"


def _place(above: str) -> str:
    """The path of a part, from that of the value that holds it."""
    step = rf"CASE WHEN regexp_full_match(k, '[A-Za-z_]\w*') THEN if({above} = '', k, '.' || k)"
    return f"{above} || coalesce('[' || i || ']', {step} ELSE '[''' || k || ''']' END, '')"


def _descendants(path: str, mode: str) -> str:
    """A list of the parts of `whole` at every depth, each followed by its own."""
    root = f"SELECT []::VARCHAR[] AS route, NULL::VARCHAR k, {path} place, NULL::BIGINT i, whole v, NULL::JSON this"
    below = f"SELECT tree.route, tree.place above, tree.v this, {_children('tree.v', mode)} FROM tree"
    step = f"SELECT route || [coalesce(k, printf('%010d', i))], k, {_place('above')}, i, v, this FROM ({below})"
    listed = "list(struct_pack(k, place, i, v, this) ORDER BY route)"
    return f"(WITH RECURSIVE tree AS ({root} UNION ALL {step}) SELECT {listed} FROM tree WHERE len(route) > 0)"
