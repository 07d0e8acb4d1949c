// Follows a column through the links, by the rules of `Lineage` in compile/columns/lineage.py.

const ANY = "*", SAME = "";

const tables = new Map(), linksInto = new Map(), linksOutOf = new Map();
const opaqueSteps = (columns?.opaque ?? []).map((position) => steps[position]);

const nameOf = ({ table, column }) => (table ? `${table}.${column}` : "something unknown");
const isKnown = ({ table, column }) => !!tables.get(table)?.columns.has(column);

function readLineage() {
  const text = (number) => columns.names[number];
  const within = (map, key, empty) => map.get(key) ?? map.set(key, empty()).get(key);
  const index = (map, { table, column }, link) => within(within(map, table, () => new Map()), column, () => []).push(link);
  for (const { name, step, complete, columns: own, masked } of columns.tables) {
    const table = { name: text(name), step: steps[step], complete, columns: new Set(own.map(text)), masked: new Set(masked.map(text)) };
    tables.set(table.name, (table.step.written = table));
  }
  for (const [fromTable, fromColumn, toTable, toColumn, step, role, sure, ofRest] of columns.links) {
    const source = { table: text(fromTable), column: text(fromColumn) }, target = { table: text(toTable), column: text(toColumn) };
    const link = { source, target, step: steps[step], role: text(role), sure, ofRest };
    index(linksInto, target, link);
    index(linksOutOf, source, link);
  }
}

function matching(index, { table, column }) {
  const byColumn = index.get(table) ?? new Map();
  return (column === ANY ? [...byColumn.keys()] : [column, ANY, SAME]).flatMap((each) => byColumn.get(each) ?? []);
}

const named = (link, column) => ({ ...link, source: { ...link.source, column }, target: { ...link.target, column } });

function walk(start, linksOf, farEnd) {
  const found = new Map(), places = new Map([[nameOf(start), start]]);
  for (const at of places.values()) {
    for (const link of linksOf(at)) {
      const end = link[farEnd];
      found.set(JSON.stringify([link.source, link.target, link.step.name, link.role, link.sure]), link);
      if (link.role === "value" && end.table && !places.has(nameOf(end))) places.set(nameOf(end), end);
    }
  }
  return [...found.values()];
}

/** A column's links, nearest first, and the `parts` that steps have in them: the columns that flow, and those that only decide. */
function lineageOf(start) {
  const into = (at) => matching(linksInto, at).flatMap((link) => {
    if (link.target.column === SAME) return isKnown(at) ? [] : named(link, at.column);
    return isKnown(at) && link.ofRest ? [] : link;
  });
  const outOf = (at) => matching(linksOutOf, at).map((link) => (link.source.column === SAME ? named(link, at.column) : link));
  const upstream = walk(start, into, "source"), downstream = walk(start, outOf, "target"), parts = new Map();
  const add = (step, role, column) => {
    if (!step) return;
    if (!parts.has(step)) parts.set(step, { flows: new Set(), decides: new Set(), uses: new Set() });
    parts.get(step)[role].add(column);
  };
  add(tables.get(start.table)?.step, "flows", start.column);
  for (const { source, role } of upstream) add(tables.get(source.table)?.step, role === "value" ? "flows" : "decides", source.column);
  for (const { source, target, step, role } of downstream) {
    if (role === "value" && target.table) add(tables.get(target.table)?.step ?? step, "flows", target.column);
    else add(step, "uses", source.column);
  }
  for (const { step, source } of upstream) if (!parts.has(step)) add(step, "uses", source.column);
  return { ...start, upstream, downstream, parts };
}

/** Those of the pipeline's tables, and those that it reads of others. The query's last word must be in the column's name. */
function searchColumns(query) {
  const has = matcher(query), last = query.toLowerCase().split(/[\s.]+/).at(-1), found = [];
  for (const table of new Set([...tables.keys(), ...linksOutOf.keys()])) {
    if (!table) continue;
    for (const column of tables.get(table)?.columns ?? linksOutOf.get(table).keys()) {
      if (column === ANY || column === SAME || !column.toLowerCase().includes(last)) continue;
      if (has(`${table}.${column}`.toLowerCase())) found.push({ table, column });
    }
  }
  return found;
}
