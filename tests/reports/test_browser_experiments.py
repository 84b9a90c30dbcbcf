import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jurygraph import Case, Jury, LLMJudge, Results, compare, evaluate
from jurygraph.testing import ScriptedModel
from tests.chats import BOOKING
from tests.experiments import run_of
from tests.pictures import png
from tests.reports.runs import ODD, SPELLED, odd_everywhere
from tests.reports.test_browser import browser as browser
from tests.votes import PASS

pytestmark = pytest.mark.browser

README = (Path(__file__).parents[2] / "README.md").read_text()


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page complains or asks for anything else."""
    context, complaints = browser.new_context(offline=True), []
    context.on("request", lambda asked: asked.url.startswith("file:") or complaints.append(asked))
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", complaints.append)

    def open_file(path, before=""):
        page = context.new_page()
        page.add_init_script(before)
        page.goto(Path(path).absolute().as_uri())
        return page

    yield open_file
    context.close()
    assert not complaints


def save(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(name := download.value.suggested_filename)
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_readmes_loop_ends_with_peoples_rate(cli, visit):
    Path("jury.yaml").write_text("type: contains\ntext: answer\n")
    Path("questions.csv").write_text("question\n" + "".join(f"{at}\n" for at in range(40)))
    Path("app.py").write_text(
        "def current(question): return 'Sorry.'\n"
        "def candidate(question): return 'Wrong answer.' if int(question) % 4 else 'Right answer.'"
    )
    for line in re.search(r"```sh\n(jurygraph judge .*?)```", README, re.S)[1].splitlines():
        # In a process of its own, as Playwright holds this thread's event loop.
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        out = subprocess.check_output(command, text=True)
        if line.startswith("jurygraph label"):
            page = visit("label.html")
            for _ in range(40):
                is_right = "Right" in page.locator("article:visible").inner_text()
                page.keyboard.press("p" if is_right else "f")
            expect(page.get_by_role("status")).to_have_text("All 40 labelled. Save the CSV.")
            save(page)
    assert "Pass rate 100.0%" in out
    assert "Corrected pass rate 25.0%" in out
    expect(visit("comparison.html").locator("h1")).to_contain_text("passes more often")


def test_work_survives_a_reload_and_a_note_takes_any_key(cli, visit):
    run_of("PFPF").save("r.jsonl")
    cli("label", "r.jsonl")
    page = visit("label.html")
    for key in ("p", "u", "n"):
        page.keyboard.press(key)
    page.keyboard.type('=1+1, "puff"')
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("sß")
    page.reload()
    expect(page.locator("h1")).to_have_text("Case 3 of 4")
    expect(page.get_by_label("Note")).to_have_value('=1+1, "puff"\nsß')
    page.keyboard.down("f")
    page.keyboard.down("f")  # held, so it must not label the next one
    page.keyboard.up("f")
    page.keyboard.press("Control+p")
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("button", name="Pass")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Fail").click()
    assert [(row["label"], row["note"]) for row in save(page)] == [
        ("fail", ""),
        ("unsure", ""),
        ("fail", '\'=1+1, "puff"\nsß'),
        ("", ""),
    ]

    run_of(["P!"] * 4).save("r.jsonl")
    cli("label", "r.jsonl")
    expect(visit("label.html").get_by_role("status")).to_have_text("0 labelled")


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(cli, visit):
    run_of("P").save("r.jsonl")
    cli("label", "r.jsonl")
    page = visit("label.html", "Storage.prototype.setItem = () => { throw new Error('full') }")
    page.keyboard.press("p")
    expect(page.get_by_role("alert")).to_be_visible()
    assert save(page)[0]["label"] == "pass"


def test_a_case_is_shown_whole_and_its_text_stays_text(cli, visit):
    long = "a " * 40_000 + "THE MIDDLE" + " z" * 40_000
    case = Case(id=f"=SUM(1)'\"{ODD}", messages=BOOKING, images=[png()], context=long, output=ODD)
    evaluate(LLMJudge(ODD, model=ScriptedModel(PASS)), [case], out="r.jsonl")
    cli("label", "r.jsonl")
    page = visit("label.html")
    shown = page.locator("article").inner_text()
    assert all(text in shown for text in (SPELLED, "THE MIDDLE", case.messages[1]["content"]))
    assert SPELLED in page.locator("aside").inner_text()
    assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)") == [8]
    assert page.title() == "Label 1 case"
    page.keyboard.press("f")
    assert save(page)[0]["id"] == f"'{case.id}"
    assert Results.read("r.jsonl").with_labels("r-labels.csv")[0].label == "fail"


def test_a_comparison_shows_both_answers_side_by_side(visit, tmp_path):
    new = odd_everywhere()
    old = evaluate(
        Jury({ODD: lambda case: True}), [new[0].case.model_copy(update={"output": "OLD"})]
    )
    compare(old, new).save(tmp_path / "c.html", by=ODD)
    page = visit(tmp_path / "c.html")
    left, right = page.locator("section").all()
    assert "OLD" in left.inner_text()
    assert SPELLED in right.inner_text()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    assert page.locator("img, script").count() == 0
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
