"""A review fits a comment, whatever the size of the change."""

import json
import random
import re

from benchmarks.reviews import every_step_edited, graph_states, saved_preview, tree
from piste import Sql, Transform
from piste.client.stack.previews import Preview
from piste.compile.pipelines import parts
from piste.reports.review import review
from piste.reports.review.sections import MAX_CHARACTERS, size
from tests.reports.review.previews import digest, edited_lines, parsed, pipeline, resource, reviewed, section, tokens
from tests.support.sweeps import EXHAUSTIVE


def updated(before, after):
    return Preview.parse(saved_preview(graph_states(before), graph_states(after)), "preview.json")


def accounted_for(text, items):
    """How many are shown, and how many are said to be left out."""
    return len(re.findall(items, text, re.M)) + sum(
        int(count.replace(",", "")) for count in re.findall(r"^_([\d,]+) more left out", text, re.M)
    )


def assert_whole(markdown, limit=MAX_CHARACTERS):
    assert size(markdown) <= limit
    assert not any("\n###" in token.content for token in tokens(markdown) if token.type == "fence")


def test_more_changed_steps_than_fit_are_counted():
    count, limit = (10_000, MAX_CHARACTERS) if EXHAUSTIVE else (1_100, 20_000)
    result = review(Preview.parse(every_step_edited(count), "preview.json"), limit=limit)
    assert_whole(result.markdown, limit)
    assert result.summary.startswith(f"{count:,} steps changed.") and size(result.markdown) > 0.9 * limit
    changes = section(result.markdown, "Changes")
    assert "more left out" in changes and accounted_for(changes, r"^(####|-) `s\d+` changed$") == count
    drawn = section(result.markdown, "Graph").count(" --> ") + 1  # a tree has one step more than edges
    assert 1 < drawn <= 48 and f"Not drawn: {count - drawn:,} changed" in result.markdown
    assert "### Cost estimate" in result.markdown


def test_steps_that_are_pushed_into_the_next_graph_have_not_changed(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TASKS", 100)
    steps = tree(110)
    result = review(updated(steps, [*steps, Sql("new", "select 1")]))
    assert result.summary.startswith("1 step added") and edited_lines(result.markdown)[0] == "+ kind: sql"


def test_the_picture_of_many_unrelated_edits_has_edges():
    def version(value):
        tops = [Sql(f"top{n}", f"select {value}") for n in range(60)]
        return [*tops, *(Sql(f"below{n}", "select 1", after=[top]) for n, top in enumerate(tops))]

    picture = section(review(updated(version(1), version(2))).markdown, "Graph")
    assert picture.count(" --> ") == 24 and "Not drawn: 36 changed, 36 downstream." in picture


def test_a_real_graph(shared):
    parents = json.loads((shared / "data/graphs/dbt_ad_reporting.all.json").read_text())
    below = {name: {name} for name in parents}

    def ancestors(name):
        return {name}.union(*map(ancestors, parents[name]))

    for name in parents:
        for ancestor in ancestors(name):
            below[ancestor].add(name)
    source = max(below, key=lambda name: len(below[name]))

    def version(edited):
        return [Sql(n, f"select {int(n == edited)}", after=above, check=False) for n, above in parents.items()]

    markdown = review(updated(version(None), version(source))).markdown
    assert_whole(markdown)
    assert len(parents) == 760 and edited_lines(markdown) == ["- select 0", "+ select 1"]
    listed = re.findall(r"^\| `(.+?)` \|", section(markdown, "Downstream"), re.M)
    assert sorted(listed) == sorted(below[source] - {source})


def test_one_huge_diff_leaves_room_for_the_small_ones():
    def version(word):
        lines = "\n".join(f"-- {word} {number} 🎿" for number in range(4_000))
        return pipeline(Sql("a", f"select 1\n{lines}", check=False), Sql("b", f"select '{word}'", after=["a"]))

    markdown = reviewed(version("old"), version("new")).markdown
    assert_whole(markdown)
    assert edited_lines(markdown)[-2:] == ["- select 'old'", "+ select 'new'"]
    assert re.search(r"_[\d,]+ more lines left out", markdown)


def test_data_loss_is_cut_last_at_any_limit():
    def version(word):
        steps = (Transform(f"m.t{n}", f"select '{word * 20 * n}' as a from m.t{n // 2}") for n in range(1, 40))
        return pipeline(*steps, *(Sql(f"{'🎿' * 60}{n}", "select 1", after=["m.t1"]) for n in range(30)))

    dropped = {}
    for number in range(300):
        dropped |= resource("Table", f"raw.t{number}", columns={"id": "int"}, allow_data_loss=number % 3 > 0)
    preview = parsed(digest(version("a") | dropped, version("b")))
    for limit in [
        6_000,
        9_000,
        15_000,
        *random.Random(8).sample(range(15_000, MAX_CHARACTERS), 6 if EXHAUSTIVE else 1),
    ]:
        markdown = review(preview, limit=limit).markdown
        assert_whole(markdown, limit)
        losses = section(markdown, "Data loss")
        assert accounted_for(losses, "^- ") == 200 and ("left out" in losses) == (limit < 15_000)
        assert accounted_for(section(markdown, "Kept"), "^- ") == 100
        assert accounted_for(section(markdown, "Changes"), r"^(####|-) `m\.t\d+` changed$") == 39
