"""The page, in a real browser."""

import json
import os
import re
import shutil
from dataclasses import replace
from random import Random

import pytest

from piste import Column, Load, NotNull, Sql, Transform, Upsert
from piste.client.lineage import lineage_of
from piste.client.pipelines.freshness import Freshness
from piste.compile.columns.lineage import TableColumn
from piste.reports.drawing.changes import Change
from piste.reports.drawing.drawing import Drawing
from piste.reports.drawing.labels import label
from piste.reports.drawing.page import page
from piste.wording import printable
from tests.reports.drawing.samples import MARKUP, after_a_run, awkward_names, of_program, random_parents, steps_of
from tests.support.waiting import wait_for

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

PARENTS = {"orders": (), "people": (), "lines": ("orders",), "value": ("lines", "people"), "mail": ("people",)}
SECONDS = {"orders": 4, "people": 1, "lines": 2, "value": 2, "mail": 1}
SHOP = after_a_run(steps_of({**PARENTS, "sent": ("mail",)}), SECONDS.get, {"mail": "no such address"})


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := os.environ.get("PISTE_TEST_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("needs Chromium or Chrome on PATH, or its path in PISTE_TEST_BROWSER")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
        with playwright.chromium.launch(executable_path=path, args=quiet) as browser:
            yield browser


@pytest.fixture(scope="module")
def shared_tab(browser):
    tab = browser.new_page(offline=True, has_touch=True, reduced_motion="reduce")
    tab.set_default_timeout(120_000)
    return tab


@pytest.fixture
def show(shared_tab, tmp_path):
    """Opens a drawing's page. It must log nothing, as a breach of its policy would, and ask for nothing else."""
    tab, opened, events = shared_tab, [], []
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "request": lambda request: events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(drawing, width=1280):
        file = tmp_path / f"{len(opened)}.html"
        file.write_text(page(drawing), "utf-8")
        opened.append(file.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri())
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == opened


def names(tab, which=""):
    return sorted(tab.locator(f".step{which} > title").all_text_contents())


def box(tab, name):
    find = """(steps, name) => {
        const box = steps.find((step) => step.firstChild.textContent === name).querySelector(".box");
        const { x, y, width, height } = box.getBoundingClientRect();
        return { x, y, width, height };
    }"""
    return tab.locator(".step").evaluate_all(find, name)


def says(tab):
    """What each box has below its name and on its edge, without times."""
    boxes = tab.locator(".step").evaluate_all(
        "steps => steps.map(step => [...step.querySelectorAll('title, .about, .tags text')].map(e => e.textContent))"
    )
    return {name: re.sub(r" · (\d+m )?[\d.]+s", "", " | ".join(rest)) for name, *rest in boxes}


def listed(tab, title):
    """The names in a section of the panel, each with the line below it."""
    entries = tab.locator("#panel section", has=tab.locator("h3", has_text=re.compile(f"^{title}"))).locator(".entry")
    read = "all => all.map(each => ['.title', 'small'].map(part => each.querySelector(part)?.textContent))"
    return dict(entries.evaluate_all(read))


def click(tab, name):
    tab.locator(".step", has=tab.locator(".name", has_text=re.compile(f"^{re.escape(name)}$"))).click()


def bars(tab):
    return tab.locator("#rows .row:visible").evaluate_all("rows => rows.map(row => row.title.split('\\n')[0])")


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)
    return names(tab, ".selected")


def all_in_view(tab):
    inner, outer = (tab.locator(each).bounding_box() for each in ("#steps", "#canvas"))
    return all(
        0 <= inner[at] - outer[at] <= outer[size] - inner[size] for at, size in (("x", "width"), ("y", "height"))
    )


def test_a_click_shows_a_step_and_lights_those_above_and_below(show):
    tab = show(SHOP)
    tab.locator(".step", has_text="lines").click()
    assert tab.inner_text("#sql") == "select * from lines"
    assert "1,200 read, 1,200 inserted" in tab.inner_text("#panel")
    assert names(tab, ".lit") == ["lines", "orders", "value"]
    tab.click("#isolate")
    assert names(tab, ":visible") == ["lines", "orders", "value"]
    tab.locator("#rows .row", has_text="mail").click()
    assert tab.inner_text("#panel .error") == "no such address"
    assert len(names(tab, ":visible")) == 6
    assert names(tab, '[data-outcome="not run"]') == ["sent"]


def test_the_timeline_is_to_scale_and_marks_the_critical_path(show):
    tab = show(SHOP)
    assert tab.locator(".row.critical > :first-child").all_text_contents() == ["✓ orders", "✓ lines", "✓ value"]
    assert tab.inner_text("#critical-time") == "Critical path: 3 steps, 8s of 8s"
    orders, lines, _ = (bar.bounding_box() for bar in tab.locator(".critical .bar").all())
    assert (lines["x"], lines["width"]) == pytest.approx((orders["x"] + orders["width"], orders["width"] / 2), abs=1)
    tab.uncheck("#all-rows")
    assert bars(tab) == ["orders", "mail", "lines", "value"]  # the failed one too


def test_pan_zoom_and_fit(show):
    tab = show(SHOP)
    before = box(tab, "lines")
    tab.mouse.move(before["x"] + 20, before["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(before["x"] + 520, before["y"] + 50)
    tab.mouse.up()
    assert box(tab, "lines") == pytest.approx({**before, "x": before["x"] + 500, "y": before["y"] + 30}, abs=1)
    assert not names(tab, ".selected") and not all_in_view(tab)
    tab.mouse.move(300, 200)
    tab.mouse.wheel(0, -200)
    tab.wait_for_selector("#map:visible")
    assert box(tab, "lines")["width"] > 1.3 * before["width"]
    tab.click("#fit")
    assert box(tab, "lines") == pytest.approx(before, abs=1)


def test_the_keyboard_alone_searches_and_walks(show):
    tab = show(SHOP)
    press(tab, "/")
    tab.keyboard.type("FROM peo")  # in the SQL
    assert names(tab, ".found") == ["people"]
    assert press(tab, "Enter") == ["people"]
    assert press(tab, "Escape", "/", *"lines", "ArrowDown", "Enter", "ArrowRight") == ["value"]
    assert press(tab, "Escape", "/", *"lines", "Enter", "ArrowLeft") == ["orders"]
    assert press(tab, "Escape") == []


def test_it_follows_the_systems_theme_until_told_otherwise(show):
    tab, colours = show(Drawing("shop", SHOP.steps)), []
    assert tab.inner_text("#summary") == "No run to show" and tab.is_hidden("#timeline")
    for change in (
        lambda: tab.emulate_media(color_scheme="light"),
        lambda: tab.emulate_media(color_scheme="dark"),
        lambda: tab.click("#theme"),
    ):
        change()
        colours.append(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(22, 27, 34)", "rgb(255, 255, 255)"]


def test_names_sql_and_errors_stay_text(show):
    random, everything = Random(8), "".join(each for each in MARKUP if each.isprintable())
    parents = random_parents(random, awkward_names(random, 60))
    steps = steps_of({**parents, "broken": ()}, lambda name: printable(name) + everything)
    tab = show(replace(after_a_run(steps, lambda _: 1, {"broken": everything}), pipeline="</title><b>&amp;"))
    assert tab.title() == "</title><b>&amp; · Piste"
    assert names(tab) == sorted(map(printable, steps))
    assert tab.locator(".step .name").all_text_contents() == [label(name, 44) for name in steps]
    shown = tab.evaluate(
        """[...document.querySelectorAll("#rows button")].map((row) => {
            row.click();
            const panel = document.getElementById("panel");
            return ["h2", "#sql", ".error"].map((part) => panel.querySelector(part)?.textContent ?? "");
        })"""
    )
    assert sorted(shown) == sorted(
        [printable(name), step.sql, everything * (name == "broken")] for name, step in steps.items()
    )
    assert (tab.locator("b, img").count(), tab.locator("script").count()) == (0, 2)


@pytest.mark.parametrize("name", ["dbt_ad_reporting.all", "blast-chameleon-medium-001"])
def test_a_real_graph_opens_on_its_failure_and_any_step_can_be_found(show, shared, name):
    steps = steps_of(json.loads((shared / "data" / "graphs" / f"{name}.json").read_text("utf-8")))
    failed, wanted = Random(8).sample(list(steps)[10:], 2)
    tab = show(after_a_run(steps, len, {failed: "it broke"}))
    canvas = tab.locator("#canvas").bounding_box()

    def can_be_read(name):
        place = box(tab, name)
        return place["height"] > 30 and 0 < place["x"] < canvas["width"] and 0 < place["y"] < canvas["height"] + 10

    assert names(tab) == sorted(steps) and can_be_read(failed)
    press(tab, "0")
    assert all_in_view(tab) and not can_be_read(wanted)
    tab.fill("#search", wanted)
    assert press(tab, "Enter") == [wanted] and can_be_read(wanted)


def test_all_else_that_users_wrote_stays_text(show):
    text = "<img src=x></script><b>"
    drawing = of_program(Load("raw.a", files="*.csv", columns={f'"{text}"': "int"}), Sql("b", "select 1"))
    run = after_a_run(drawing.steps, len).run
    steps = [replace(each, rows={}, details={"value": text, "warnings": [text]}) for each in run.steps]
    failed = [replace(steps[0], outcome="failed", error=text)]
    run = replace(run, steps=[*steps, replace(steps[0], name=text)], failed_attempts=failed)
    changes, freshness = {"raw.a": Change("SQL changed", former_sql=text)}, {"raw.a": Freshness("behind", text)}
    tab = show(replace(drawing, run=run, changes=changes, freshness=freshness, unknown=[text]))
    counts = []
    for act in (lambda: None, lambda: click(tab, "raw.a"), lambda: tab.click(".chip")):
        act()
        counts.append(tab.text_content("#panel").count(text))
        assert tab.locator("b, img").count() == 0
    assert counts == [5, 7, 2]


def test_each_step_that_did_not_run_names_the_one_that_stopped_it(show):
    chain = {f"slow{n}": (f"slow{n - 1}",) if n else () for n in range(42)}
    below = {f"below{n}": (f"below{n - 1}",) if n else ("broken",) for n in range(14)}
    tab = show(after_a_run(steps_of({**chain, "broken": (), **below}), len, {"broken": "no such table"}))
    assert listed(tab, "Failed") == {"broken": "no such table"}
    assert listed(tab, "Not run") == dict.fromkeys(below, "stopped by broken")
    assert says(tab)["below13"] == "stopped by broken"
    assert not tab.is_checked("#all-rows") and "broken" in bars(tab)
    click(tab, "broken")
    assert list(listed(tab, "It stopped")) == list(below)


def test_an_isolated_family_has_names_that_can_be_read_and_told_apart(show, shared):
    steps = steps_of(json.loads((shared / "data" / "graphs" / "dbt_ad_reporting.all.json").read_text("utf-8")))
    tab = show(Drawing("shop", steps), width=1600)
    assert len(set(tab.locator(".step .name").all_text_contents())) == 760
    tab.fill("#search", "model.facebook_ads.facebook_ads__url_report")
    press(tab, "Enter", "i", "0")
    family = tab.locator(".step:not(.hidden) .name").all_text_contents()
    assert len(family) == 27 and all_in_view(tab)
    assert sorted(tab.locator(".caption").all_text_contents()) == sorted(family)
    assert tab.locator(".caption text").first.bounding_box()["height"] >= 11
    tab.click("#canvas", position={"x": 3, "y": 3})
    assert (names(tab, ".selected"), len(names(tab, ":not(.hidden)"))) == ([], 27)
    press(tab, "Escape")
    assert len(names(tab, ":not(.hidden)")) == 760


def test_a_phone_has_the_error_in_sight_and_names_that_can_be_read_and_pinches(show):
    tab = show(SHOP, width=390)
    assert tab.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [390, 800]
    assert tab.locator(".entry", has_text="no such address").bounding_box()["y"] < 700
    assert tab.locator(".step .name", has_text="mail").bounding_box()["height"] >= 11
    tab.locator(".step[data-outcome=failed]").tap()
    assert tab.locator("#panel .error").bounding_box()["y"] < 700

    before, session = box(tab, "mail")["width"], tab.context.new_cdp_session(tab)
    for kind, apart in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)):
        fingers = [{"x": 195 + side * apart, "y": 200, "id": side + 1} for side in (-1, 1) if apart]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    wait_for(lambda: box(tab, "mail")["width"] == pytest.approx(2 * before, rel=0.05))
    assert names(tab, ".selected") == ["mail"]
    tab.click("#sheet-timeline")
    assert "mail" in bars(tab)


def test_the_arrows_scroll_long_sql(show):
    tab = show(Drawing("shop", steps_of(PARENTS, lambda _: "select 1\n" * 200)))
    for enter in (lambda: tab.click("#sql", position={"x": 9, "y": 9}), lambda: press(tab, "Enter")):
        click(tab, "orders")
        enter()
        assert press(tab, "ArrowDown", "ArrowRight") == ["orders"]
        wait_for(lambda: tab.evaluate("document.getElementById('panel').scrollTop") > 0)


@pytest.fixture(scope="module")
def columns():
    email = Column("string", mask="db.public.hide")
    return of_program(
        Load("raw.orders", files="o*", columns={"id": "int", "who": "int", "total": "int"}, write=Upsert("id")),
        Load("raw.people", files="p*", columns={"id": "int", "email": email}, expect=NotNull("id")),
        Transform("mart.lines", "select who, total * 2 as gross, id from raw.orders where id > 0"),
        Transform(
            "mart.value", "select p.id, sum(gross) spent from mart.lines join raw.people p on who = p.id group by 1"
        ),
        Transform("mart.theirs", "select *, 1 as one from other.rates"),
        Transform("mart.rated", "select rate * spent as worth from mart.theirs, mart.value"),
        Sql("copy", "insert into other.log select * from mart.value"),
    )


def test_a_column_is_followed_on_the_graph_with_the_keyboard(show, columns):
    tab = show(columns)
    press(tab, "/", *"gross", "ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert tab.inner_text("#panel h2") == "MART.LINES.GROSS"
    assert {name: says(tab)[name] for name in names(tab, ".flows")} == {
        **{"raw.orders": "TOTAL", "mart.lines": "GROSS", "mart.value": "SPENT", "mart.rated": "WORTH", "copy": "*"}
    }
    assert listed(tab, "Comes from") == {"RAW.ORDERS.TOTAL": "into MART.LINES.GROSS"}
    assert listed(tab, "Goes to")["MART.RATED.WORTH"] == "from MART.VALUE.SPENT"
    assert [tab.get_attribute(f"#edges-{side}", "d").count("M") for side in ("above", "below")] == [1, 3]
    assert press(tab, "Escape") == ["mart.lines"] and not names(tab, ".flows")
    press(tab, "/", *"raw.people", "Enter")
    assert tab.locator(".chip").all_text_contents() == ["ID", "EMAIL masked"]


def test_each_column_has_the_links_that_piste_lineage_gives(show, columns):
    tab, lineage = show(columns), lineage_of(columns.steps.values(), "DB")
    follow = """([table, column]) => {
        const buttons = () => [...document.querySelectorAll("#panel button")];
        const search = document.getElementById("search");
        search.value = `${table}.${column}`;
        search.oninput();
        buttons().find((each) => each.column?.table === table && each.column.column === column).click();
        const links = buttons().flatMap(({ link }) => link ?? []);
        return links.map(({ source, target, step, role, sure }) => [source, target, step.name, role, !!sure]);
    }"""
    known = [(table, column) for table, step in lineage.tables.items() for column in step.columns]
    assert len(known) == 12
    for column in map(TableColumn._make, known):
        shown = [(TableColumn(**a), TableColumn(**b), *rest) for a, b, *rest in tab.evaluate(follow, list(column))]
        assert sorted(shown) == sorted([*lineage.upstream(column), *lineage.downstream(column)])


def test_too_many_links_leave_the_columns_out(show, columns, monkeypatch):
    monkeypatch.setattr("piste.reports.drawing.page_data.MAX_LINKS", 5)
    tab = show(columns)
    assert "over 5 links; use `piste lineage`" in tab.inner_text("#panel")


@pytest.mark.long
def test_real_runs_show_their_rows_remarks_tables_and_what_a_deploy_has_changed_since(show, deploy, sql):
    sql("create table public.divisor as select 0 as n")
    orders = Load("raw.orders", files="*.csv", columns={"id": "int"}, write=Upsert("id"), tolerate=1)
    count = Sql("count", "select count(*) || ' orders' from mart.ids")
    shares = "select id / n as share from raw.orders, public.divisor"
    shop = deploy(orders, Transform("mart.ids", "select id from raw.orders"), Transform("mart.shares", shares), count)
    shop.put("a.csv", "id\n1\n2\n")
    shop.run()
    tab = show(Drawing.read(shop))
    assert says(tab)["mart.shares"] == "transform · failed | behind"
    press(tab, "t")
    assert listed(tab, "Behind") == {"mart.shares": "it failed (Division by zero)"}
    assert list(listed(tab, "Up to date")) == names(tab, "[data-tone=good]")[::-1] == ["raw.orders", "mart.ids"]

    shop.put("b.csv", "id,extra\n3,x\nfour,x\n")
    assert {name: table.state for name, table in Drawing.read(shop).freshness.items()} == {
        **{"raw.orders": "pending", "mart.ids": "pending", "mart.shares": "behind"}
    }
    shop.run()
    sql("update public.divisor set n = 1")
    shop.retry()
    tab = show(Drawing.read(shop))
    assert says(tab) == {
        "raw.orders": "load · 1 row | 1 bad row | 1 warning",
        "mart.ids": "transform · 3 rows",  # in place of two
        "mart.shares": "transform · 3 rows | attempt 2",
        "count": "sql · returned 3 orders",
    }
    assert "left out: extra" in listed(tab, "Warnings")["raw.orders"]
    assert tab.inner_text("#view-tables") == "Tables ✓ up to date" and tab.locator(".attempt").count() == 1

    keys = Transform("mart.keys", "select id from raw.orders", renamed_from="mart.ids")
    orders = Load("raw.orders", files="*.csv", columns={"id": "int"}, write=Upsert("id"))
    deploy(orders, keys, Transform("mart.shares", f"{shares} where id > 1"), Sql("new", "select 1"))
    tab = show(Drawing.read(shop))
    assert listed(tab, "Changed since") == {
        **{"raw.orders": "settings changed", "mart.keys": "renamed from mart.ids", "mart.shares": "SQL changed"},
        **{"new": "added", "count": "removed · succeeded"},
    }
    assert not names(tab, "[data-tone=good]") and {"mart.keys", "count (removed)"} <= set(bars(tab))
    click(tab, "mart.shares")
    assert tab.inner_text("#former-sql") == shares and "a deploy has changed it" in tab.inner_text("#panel")


def test_a_run_in_flight_has_bars_up_to_now_and_the_path_so_far(show, deploy):
    slow = Sql("slow", "call system$wait(600)", after="first")
    idle = Sql("idle", "select 4", when="1 = 2")  # the audit has no row of it until the run ends
    others = Sql("first", "select 1"), Sql("last", "select 2", after=slow), Sql("other", "select 3", after="first")
    shop = deploy(slow, idle, *others)
    shop.start()
    expected = {"idle": "skipped", "first": "succeeded", "other": "succeeded", "slow": "running", "last": "not run"}
    try:
        drawing = wait_for(lambda: (now := Drawing.read(shop)).outcomes == expected and now)
    finally:
        shop.cancel()
    tab = show(drawing)
    assert drawing.critical_path == ["first", "slow"] and "so far: 2 steps" in tab.inner_text("#critical-time")
    assert [says(tab)[name] for name in ("slow", "last")] == ["sql · running", "sql · waiting"]
    assert says(tab)["idle"] == "skipped: it had no work"
    bar, track = (tab.locator(f".row[data-outcome=running] .{part}").bounding_box() for part in ("bar", "track"))
    assert bar["x"] + bar["width"] == pytest.approx(track["x"] + track["width"], abs=3)
