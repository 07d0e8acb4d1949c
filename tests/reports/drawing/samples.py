"""Drawings made up without an account."""

from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter

from piste import Pipeline
from piste.client import RunRecord, StepResult
from piste.client.model import PipelineModel, Step, previewed_graphs
from piste.reports.drawing.drawing import Drawing
from tests.support.pipelines import record

BEGAN = datetime(2030, 1, 1, tzinfo=UTC)

# What one of the formats would obey.
MARKUP = [
    *("</script>", "<script>document.title='x'</script>", "<img src=x>", "<!--", "<b>", "&amp;", "&#60;", "#35;"),
    *('"', "'", "\\", "\\N", "\\n", "`", "```", "**", "__", "~~", "[a](b)", "$$x$$", "fa:fa-car", "www.a.b", "1. "),
    *("%%{init}%%", "-->", " --> ", "->", "direction TB", "end", ":::", "{{ 7 * 7 }}", "[bold]", "|", ";", "]", "}"),
    *("\n", "\r", "\t", "\x00", "\x1b[31m", "\x85", "\u202e", "\u2028", "é", "雪", "🎿", " ", "a", "B2", "_", ".", "-"),
]


def awkward_names(random, count):
    names = ("".join(random.choices(MARKUP, k=random.randint(1, 3))) for _ in range(count))
    return list(dict.fromkeys([*MARKUP, *names]))


def random_parents(random, names, most=3):
    return {name: random.sample(names[:n], min(n, random.randint(0, most))) for n, name in enumerate(names)}


def steps_of(parents, sql=lambda name: f"select * from {name}"):
    order = TopologicalSorter(parents).static_order()
    return {name: Step(name, "transform", tuple(parents[name]), sql(name)) for name in order}


def of_program(*steps):
    resources, _ = record(lambda: Pipeline("shop", steps=steps, database="DB", warehouse="WH").handle)
    graphs = previewed_graphs(each.fields for each in resources if "tasks" in each.fields)
    return Drawing("shop", PipelineModel("shop", graphs).steps, database="DB")


def after_a_run(steps, seconds, errors=None):
    """Each step starts when its parents have ended, and none runs below one that failed."""
    results, ends, errors = [], {}, errors or {}
    for name, step in steps.items():
        if all(parent in ends for parent in step.parents):
            start = max((ends[parent] for parent in step.parents), default=BEGAN)
            outcome, rows = ("failed", {}) if name in errors else ("succeeded", {"read": 1200, "inserted": 1200})
            results.append(StepResult(name, "", outcome, seconds(name), rows, error=errors.get(name), started_at=start))
            if name not in errors:
                ends[name] = start + timedelta(seconds=results[-1].seconds)
    ended, outcome = max(ends.values(), default=BEGAN), "failed" if errors else "succeeded"
    return Drawing("shop", steps, RunRecord("0123abcd-run", outcome, BEGAN, ended, steps=results))
