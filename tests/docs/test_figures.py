"""The README's figures are those of the page on performance."""

import re

from tests.docs.pages import prose_of

CASES = {
    "When every source has changed": "Every source changed",
    "When none has": "No change",
    "In a day of hourly runs, with data in four": "A day, with new data in 4 of 24 hours",
}
DEPLOYS = {
    "Statements to create it": "Create",
    "To change one task": "One change",
    "To deploy no change": "No change",
    "To refresh": "Refresh",
}


def table(page, *headings):
    """The rows, by heading, of the table whose headings begin so."""
    [found] = re.findall(rf"^{re.escape(' | '.join(['', *headings]).strip())} \|.*\n(?:\|.*\n)+", prose_of(page), re.M)
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in found.splitlines())
    return [dict(zip(head, row, strict=True)) for row in rows]


def figures(heading, names):
    """The README's table, with the other page's names for its rows."""
    return {names[row.pop(heading)]: row for row in table("README", heading)}


def test_the_statements_of_runs():
    measured, case = {}, None
    for row in table("performance", "Case", "Tool", "Statements", "Rows written"):
        case = row["Case"] or case
        measured.setdefault(case, {})[row["Tool"].replace("Plain", "Plain SQL")] = row["Statements"]
    assert figures("Statements for 30 models", CASES) == {case: measured[case] for case in CASES.values()}


def test_the_statements_of_deploys():
    tools = {row["Tool"].split()[0]: row for row in table("performance", "Tool", "Threads")}
    shown = figures("A graph of 1,000 tasks", DEPLOYS)
    assert shown == {
        case: {tool: tools[tool][case].partition(";")[0] for tool in shown[case]} for case in DEPLOYS.values()
    }


def test_the_doctests_that_pass():
    ours, theirs, *_ = table("performance", "Tool", "Passed")
    total = sum(int(count) for heading, count in ours.items() if heading != "Tool")
    readme = " ".join(prose_of("README").split())
    assert f"{ours['Tool']} passes {ours['Passed']} of {total} " in readme
    assert f"{theirs['Tool']} passes {theirs['Passed']}." in readme
