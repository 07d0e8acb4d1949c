"""Names and SQL stay text, as a Markdown reader sees it."""

import random
import re

from piste import Load, Sql, Transform
from piste.reports.review.diffs import diff_block
from piste.reports.review.markup import code, prose, row, table_head
from tests.reports.review.previews import edited_lines, pipeline, resource, reviewed, tokens

PIECES = [
    *"`|\\ *_<>[]()~&#!$\"'\n\r\t",
    "```",
    "@evil",
    "#123",
    "<b>",
    "-->",
    "http://evil.test",
    ":smile:",
    "\u202e",
    "é",
]
OWN_HTML = {"<!-- piste diff: shop/dev -->\n", "<details><summary>Assumptions</summary>\n", "</details>\n"}


def odd_texts(count):
    rng = random.Random(8)
    return ["".join(rng.choices(PIECES, k=rng.randint(1, 8))) for _ in range(count)]


def printable(text):
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def test_a_name_reads_back_from_a_table_cell():
    for text in filter(str.strip, odd_texts(500)):
        found = tokens(f"{table_head('a', 'b')}\n{row(code(text), code('x'))}")
        assert [token.content for token in found if token.type == "code_inline"] == [printable(text), "x"]


def test_a_sentence_has_only_plain_words_outside_code():
    for text in odd_texts(500):
        found = tokens("- " + prose(f"Dropping column {text} loses values"))
        assert re.fullmatch(r"[A-Za-z,.;: ]*", "".join(token.content for token in found if token.type == "text"))
        assert not [token for token in found if token.type.startswith(("html", "link", "em", "strong", "s_"))]


def test_a_diff_stays_in_its_fence_and_turns_one_text_into_the_other():
    rng, texts = random.Random(8), [text.replace("\t", "") for text in odd_texts(12)]
    for _ in range(300):
        before, after = (rng.choices(texts, k=rng.randint(1, 4)) for _ in range(2))
        if before != after:
            [fence] = tokens(diff_block(before, after, 10_000))
            lines = fence.content.removesuffix("\n").split("\n")
            assert [line[2:] for line in lines if line[0] != "+"] == list(map(printable, before))
            assert [line[2:] for line in lines if line[0] != "-"] == list(map(printable, after))


def test_a_change_at_the_end_of_a_long_line_is_shown():
    line = "select " + ", ".join(f"column_{number}" for number in range(3000))
    [removed, added] = edited_lines(diff_block([f"{line} from a"], [f"{line} from b"], 2_000))
    assert removed.endswith("from a") and added.endswith("from b")


def test_a_whole_review_has_no_markup_of_the_users():
    odd = "@evil #123 <img src=x> ``` | [a](b) *c*"
    name = f'raw."{odd}"'

    def version(columns, comment):
        load = Load(name, files="*.csv", columns=columns, allow_data_loss=True)
        below = Transform(f'mart."{odd}"', f"select * from {name}")
        script = Sql(odd, f"select 1 /*\n```\n</details>\n{comment}\n````\n*/")
        return pipeline(load, below, script, warehouse=f'"{odd}"')

    before = version({"id": "int", f'"{odd}"': "int"}, "a") | resource("Stage", name)
    markdown = reviewed(before, version({"id": "int"}, odd)).markdown
    found = tokens(markdown)
    assert all(f"\n### {title}" in markdown for title in ("Data loss", "Kept", "Downstream", "Other resources", "Cost"))
    assert {token.content for token in found if token.type.startswith("html")} == OWN_HTML
    assert not [token for token in found if token.type in ("link_open", "image", "em_open")]
    assert not [token for token in found if token.type == "text" and re.search("evil|123|img", token.content)]
    assert f"+ {odd}" in edited_lines(markdown)
