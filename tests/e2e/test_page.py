"""The HTML report in a real browser with the network off, mostly on traces from a real GPU."""

import collections
import json
import shutil
from pathlib import Path

import pytest
from e2e_harness import GIB, MIB, PROGRAMS, PYTHON, SOURCES, only
from odd_job import MARKUP, trace_odd_job
from playwright.sync_api import sync_playwright

KEPT = Path(__file__).parents[1] / "fixtures/format-1"
TRAINING = KEPT / "gpt2-compiled"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(machine, browser):
    """Writes a page with these arguments and opens it. It must not fail or ask for anything."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    page = context.new_page()
    faults = []
    page.on("console", lambda message: faults.append(message.text))
    for event in ("pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda one: one.is_navigation_request() or faults.append(one.url))

    def open_page(*arguments, view="", status=0):
        assert machine.vramtap(*arguments, "--html", "page.html").status == status
        page.goto("about:blank")
        page.goto(f"{(machine.folder / 'page.html').as_uri()}#{view}")
        page.wait_for_selector("h1")
        return page

    yield open_page
    context.close()
    assert faults == []


def sizes(page, selector):
    script = "all => all.map(one => Number(one.dataset.bytes))"
    return page.eval_on_selector_all(f"{selector}[data-bytes]", script)


def allocated(page):
    return sizes(page, "#instant b")[0]


def categories(page):
    script = "all => all.map(one => [one.dataset.name, Number(one.lastChild.dataset.bytes)])"
    return dict(page.eval_on_selector_all("#categories > *", script))


def point(page, share):
    page.locator("#timeline").scroll_into_view_if_needed()
    box = page.locator("#timeline").bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def check_adds_up(page):
    total = allocated(page)
    assert sum(sizes(page, "#sites td")) == sum(categories(page).values()) == total
    boxes = page.eval_on_selector_all(
        "#flame button",
        "all => all.map(one => [+one.dataset.depth, +one.dataset.bytes, one.offsetWidth])",
    )
    assert boxes[0][:2] == [0, total]
    for index, (depth, size, width) in enumerate(boxes):
        assert width == pytest.approx(boxes[0][2] * size / total, abs=2)
        end = next((at for at in range(index + 1, len(boxes)) if boxes[at][0] <= depth), None)
        assert sum(box[1] for box in boxes[index + 1 : end] if box[0] == depth + 1) <= size


@pytest.mark.parametrize("run", ["gpt2-compiled", "llama-lora-after_backward", "jax", "no-pools"])
def test_it_opens_on_the_figures_of_the_json(machine, show, run):
    page = show("report", KEPT / run, view="rows=all")
    device = machine.device(run=KEPT / run)
    for name in ("allocated", "reserved", "footprint"):
        assert sizes(page, f"#{name} .value") == [device[name]["peak"]]
    assert categories(page) == {name: size for name, size in device["categories"].items() if size}
    expected, shown = collections.Counter(), collections.Counter()
    for site in device["sites"]:
        expected[site["dtype"] or "", json.dumps(site["shape"]).replace("null", "")] += site[
            "bytes"
        ]
    script = "all => all.map(({cells: c}) => [c[7].innerText, c[8].innerText, +c[0].dataset.bytes])"
    for dtype, shape, size in page.eval_on_selector_all("#sites tbody tr", script):
        shown[dtype, shape] += size
    assert shown == expected
    assert "dead" not in page.inner_text("main").lower()  # these have no uses
    check_adds_up(page)
    assert sum(sizes(page, "#map > div")) == device["at"]["reserved"] - sum(
        one["bytes"] for one in device["direct"]
    )


def test_an_oom_opens_on_its_verdict_and_on_what_was_alive_then(machine, show):
    run = KEPT / "pinned_segment-oom"
    page = show("report", run)
    verdict = machine.process(run=run)["findings"][0]
    text = page.inner_text(".verdict")
    assert verdict["message"] in text and verdict["remedy"] in text
    assert page.locator(".verdict").bounding_box()["y"] < 200
    assert sizes(page, ".account td")[:2] == [
        verdict["account"][part] for part in ("in_use", "cached")
    ]
    assert allocated(page) == sum(sizes(page, "#map span")) == verdict["account"]["in_use"]
    page.click("[id='Instant:peak']")
    assert allocated(page) == machine.device(run=run)["allocated"]["peak"]


def test_a_click_shows_another_instant_and_the_address_keeps_it(show):
    page = show("report", TRAINING)
    seen = [allocated(page)]
    for share in (0.35, 0.6):
        page.mouse.click(*point(page, share))
        check_adds_up(page)
        seen.append(allocated(page))
    assert len(set(seen)) == 3 and max(seen) == seen[0]
    page.reload()
    page.wait_for_selector("#instant")
    assert allocated(page) == seen[2]
    page.go_back()
    assert allocated(page) == seen[1]


def test_an_instant_on_the_timeline_is_what_a_replay_finds_there(machine, show):
    run = KEPT / "cupy-threads"
    page = show("report", run)
    for name in "03":
        page.select_option("#marks", label=name)
        assert allocated(page) == machine.device("--at", f"mark:{name}", run=run)["at"]["allocated"]
        check_adds_up(page)


def test_dragging_zooms_and_each_switch_redraws_the_timeline(show):
    page = show("report", TRAINING)
    drawn = [page.inner_html("#timeline")]
    page.mouse.move(*point(page, 0.4))
    page.mouse.down()
    page.mouse.move(*point(page, 0.5))
    page.mouse.up()
    assert "from=" in page.url
    for button in ("Stack by:site", "unzoom", "Axis:time"):
        drawn.append(page.inner_html("#timeline"))
        page.click(f"[id='{button}']")
    assert len({*drawn, page.inner_html("#timeline")}) == 5


def test_frames_unfold_and_search_finds_frames_and_sites(show):
    page = show("report", KEPT / "llama-lora-after_backward")
    folded = page.locator("#flame button").count()
    page.keyboard.type("/AddmmBackward")
    page.fill("#search", "cuBLAS")
    assert sizes(page, "#matched span") == [sum(sizes(page, "#sites td"))] != [0]
    assert page.locator("#flame .found").count() > 0
    page.fill("#search", "")
    page.click("[id='Frames:all']")
    assert page.locator("#flame button").count() > 3 * folded
    check_adds_up(page)


@pytest.mark.parametrize(("by", "name"), [("retainer", "replies"), ("module", "outside")])
def test_the_flame_graph_adds_up_by_retainer_and_by_module(machine, show, by, name):
    machine.succeed([*PYTHON, SOURCES / "keeping.py", "40"])
    page = show("report", machine.out, view=f"flame={by}")
    check_adds_up(page)
    assert name in page.inner_text("#flame")


def test_the_table_sorts_by_any_column(show):
    page = show("report", TRAINING, view="rows=all")
    assert sizes(page, "#sites td") == sorted(sizes(page, "#sites td"), reverse=True)
    page.click("[id='sort:0']")
    assert sizes(page, "#sites td") == sorted(sizes(page, "#sites td"))
    page.click("[id='sort:7']")
    dtypes = page.locator("#sites td:nth-child(8)").all_inner_texts()
    assert dtypes == sorted(dtypes) and len(set(dtypes)) > 2


def test_the_keyboard_reaches_the_timeline_and_the_flame_graph(show):
    def tab_to(prefix):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id").startswith(prefix):
                return
        pytest.fail(f"{prefix} cannot be reached")

    page = show("report", TRAINING)
    peak = allocated(page)
    tab_to("timeline")
    for key in ("Shift+ArrowLeft", "ArrowLeft", "+"):
        page.keyboard.press(key)
    assert allocated(page) < peak and "from=" in page.url
    tab_to("frame:")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert "focus=" in page.url


def test_it_follows_the_systems_theme_unless_told(show):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    page = show("report", KEPT / "jax")
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("[id='Theme:light']")
    assert not is_dark()


def test_the_switch_shows_each_process(machine, show):
    page = show("report", KEPT / "two-ranks")
    for index, process in enumerate(machine.processes(run=KEPT / "two-ranks")):
        page.select_option("#side", index=index)
        assert allocated(page) == only(process["devices"])["allocated"]["peak"]


def test_a_diff_has_both_timelines_and_a_signed_flame_graph(machine, show):
    sides = KEPT / "upcast-edit/before", KEPT / "upcast-edit/after"
    page = show("diff", *sides, "--fail-above", "5%", status=1)
    pair = only(json.loads(machine.vramtap("diff", *sides, "--json").stdout)["pairs"])
    for name, delta in pair["delta"].items():
        assert sizes(page, f"#{name} .value") == [delta]
    assert categories(page) == {name: size for name, size in pair["categories"].items() if size}
    assert (
        sizes(page, "#flame button")[0]
        == sum(sizes(page, "#sites td"))
        == pair["delta"]["allocated"]
    )
    assert max(sizes(page, "#flame .loss")) < 0 < min(sizes(page, "#flame .gain"))
    assert page.locator("svg.timeline").count() == 2
    assert "No site changed" in show("diff", sides[0], sides[0]).inner_text("main")


def test_names_stay_text(machine, show):
    trace_odd_job(machine)
    for view in ("", "frames=all&by=site"):
        page = show("report", machine.out, view=view)
        page.mouse.move(*point(page, 0.9))
        for part in ("h1", "#sites", "#flame", "#marks"):
            assert MARKUP in page.text_content(part)
        assert page.locator("img").count() == 0


def test_an_address_that_makes_no_sense_gives_the_default_view(machine, show):
    view = "side=9&at=99999999&from=5&to=x&focus=-1&sort=1e9&by=%00&theme=%3C"
    page = show("report", TRAINING, view=view)
    assert allocated(page) == machine.device(run=TRAINING)["allocated"]["peak"]


def highest_drawn(page):
    """In bytes: the top of the stacked areas, by the scale that the peak's dot gives."""
    return page.evaluate("""() => {
        const {y, height} = document.querySelector('.layer').getBBox();
        const dot = +document.querySelector('circle.peak').getAttribute('cy');
        const peak = document.querySelector('#allocated .value').dataset.bytes;
        return height / (y + height - dot) * peak;
    }""")


def test_thinning_keeps_a_peak_that_lasted_for_one_event_of_half_a_million(machine, show):
    machine.succeed([PROGRAMS / "flood", "500000", "ragged"])
    page = show("report", machine.out)
    assert highest_drawn(page) == pytest.approx(4 * GIB, rel=1e-3)
    assert int(page.get_attribute("#timeline", "aria-valuemax")) < 6000
    page.mouse.click(*point(page, 0.7))
    assert allocated(page) < GIB
    check_adds_up(page)


def test_a_trace_past_its_size_limit_has_its_late_peak_and_says_what_is_missing(machine, show):
    sizes_in_turn = (
        f"quiet alloc a {size * 7919 % 100003 + 1} ; quiet free a" for size in range(20000)
    )
    commands = [part for both in sizes_in_turn for part in both.split(" ; ")]
    machine.play(
        *commands[:200],
        "sleep 250",
        *commands * 4,
        "alloc late 900M",
        "free late",
        VRAMTAP_MAX_SIZE="64K",
    )
    page = show("report", machine.out)
    assert allocated(page) == 900 * MIB
    assert "size limit" in page.inner_text(".warning")
    assert page.locator("path.coarse").count() == 1


def dead(page):
    total = sum(sizes(page, "#instant .dead"))
    assert sum(sizes(page, "#sites .dead span")) == total
    return total


def test_a_block_is_dead_from_its_last_use_until_it_is_freed(machine, show):
    machine.play(
        *("alloc a 64M", "alloc b 32M", "kernel a b", "alloc c 16M", "kernel a c"),
        *("alloc d 128M", "kernel c d", "free b", "free d", "alloc e 1M", "kernel c e"),
        *("free a", "free c", "free e"),
    )
    page = show("report", machine.out)
    assert dead(page) == machine.device()["dead"]["bytes"] == 96 * MIB
    assert "Not in use at the peak" in page.inner_text("main")
    assert page.locator("#timeline .dead").count() == page.locator(".legend .dead").count() == 1
    page.locator("circle.peak").hover(force=True)
    assert sizes(page, "#tip span") == [96 * MIB]
    seen = {}
    page.press("#timeline", "Home")
    for _ in range(int(page.get_attribute("#timeline", "aria-valuemax"))):
        seen[allocated(page) // MIB] = dead(page) // MIB
        page.press("#timeline", "ArrowRight")
    assert seen.items() >= {96: 0, 112: 32, 208: 192, 80: 64, 81: 64, 17: 17, 1: 1}.items()


def test_a_run_with_only_a_context_has_a_page(machine, show):
    machine.play()
    assert allocated(show("report", machine.out)) == 0


def test_ticking_remedies_shows_their_need_against_the_card(machine, show):
    run = KEPT.parent / "remedies/llama-in-backward"
    page = show("report", run)
    first = json.loads(machine.vramtap("fit", run, "--json").stdout)["remedies"][0]
    assert sizes(page, "#outcome b") == [first["required"]["bytes"]]
    assert page.inner_text(".tick pre") == first["how"]

    before = page.get_attribute("#predicted .predicted", "d")
    page.get_by_label("compute in bfloat16").check()
    both = machine.vramtap("fit", run, "--json", "--with", f"{first['name']},bf16").stdout
    assert sizes(page, "#outcome b") == [json.loads(both)["prediction"]["required"]["bytes"]]
    assert page.get_attribute("#predicted .predicted", "d") != before
    assert sizes(page, "#predicted .card") > sizes(page, "#predicted .footprint")

    for _ in range(2):
        page.locator(".tick input:checked").first.click()
    assert "does not fit" in page.inner_text("#outcome")
    assert sizes(page, "#predicted .card") < sizes(page, "#predicted .footprint")


@pytest.mark.parametrize(
    ("name", "instant"),
    [("2.11-leak-observer-cut", " s · "), ("2.1-leak-native", "entry "), ("2.11-state", " s · ")],
)
def test_a_snapshot_has_a_page(machine, show, name, instant):
    file = KEPT.parent / f"snapshots/{name}.pickle"
    page = show("report", file)
    assert sizes(page, "#allocated .value") == [
        only(machine.process(run=file)["devices"])["allocated"]["peak"]
    ]
    assert instant in page.inner_text("#instant")
    assert "A snapshot lacks" in page.inner_text("body")
