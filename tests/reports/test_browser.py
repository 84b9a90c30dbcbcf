import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from jurygraph import evaluate
from tests.reports.runs import SPELLED, every_outcome, odd_everywhere
from tests.reports.test_conversations import CASE
from tests.votes import scripted

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    assert found, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-quic"])


@pytest.fixture(scope="module")
def results():
    return every_outcome()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and fails the test if the page complains or asks for anything else."""
    path, pages, requests, complaints = tmp_path / "report.html", [], set(), []

    def open_report(results, **options):
        results.save(path)
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: requests.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            expect(page.locator("#list")).to_have_attribute("aria-busy", "false")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert requests == {path.as_uri()}
    assert not complaints


def expect_cases(page, ids):
    expect(page.locator(".jg-id")).to_have_text(ids)


def open_all(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_each_filter_shows_its_cases_and_their_number(visit, results):
    page = visit(results)
    for name, ids in {
        "Failed": ["failed", "mislabelled"],
        "Passed": ["passed"],
        "Abstained": ["abstained"],
        "With errors": ["garbled", "crashed"],
        "Waiting": ["split", "garbled"],
        "Split": ["split"],
        "Disagrees with label": ["mislabelled"],
    }.items():
        page.get_by_role("radio", name=f"{name} {len(ids)}").check()
        expect_cases(page, ids)
    expect(page.get_by_role("radio", name="Not run")).to_have_count(0)


def test_search_reads_what_people_and_models_wrote_and_nothing_else(visit, results):
    page = visit(results)
    for words, ids in {
        "ZÜRICH": ["passed"],
        "parcel where": ["failed"],
        '"parcel where"': [],
        "billing": ["passed"],
        "summary": [],
        '"no idea"': ["garbled"],
        ".*": [],
        "disk fire": ["crashed"],
    }.items():
        page.get_by_role("searchbox").fill(words)
        expect_cases(page, ids)


def test_search_and_filters_combine(visit, results):
    page = visit(results)
    page.get_by_role("combobox").select_option(label="Not passed by panel/right")
    expect_cases(page, ["failed", "mislabelled", "split", "garbled"])
    page.get_by_role("radio", name="Failed").check()
    page.get_by_role("searchbox").fill("parcel")
    expect_cases(page, ["failed"])


def test_the_keyboard_alone_finds_and_opens_a_case(visit, results):
    page = visit(results)
    page.get_by_role("searchbox").focus()
    for key in ("Enter", "Tab", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect_cases(page, ["failed", "mislabelled"])
    expect(page.get_by_text("Where is my parcel?", exact=True)).to_be_hidden()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("Where is my parcel?", exact=True)).to_be_visible()


def test_a_case_opens_to_its_raw_reply_and_leads_to_its_whole_prompt(visit, results):
    page = visit(results)
    case = page.locator(".jg-case", has_text="garbled")
    case.locator("summary").first.click()
    expect(case.get_by_text("no idea", exact=True)).to_be_visible()
    case.get_by_text("Prompt of").click()
    case.get_by_role("link", name="panel/right").click()
    expect(page.get_by_text("The output is brief.")).to_be_visible()


def test_pages_and_search_reach_every_case(visit):
    cases = [{"id": f"c{number}", "output": f"item-{number}."} for number in range(120)]
    page = visit(evaluate(lambda case: int(case.id[1:]) % 2 == 0, cases))
    page.get_by_role("spinbutton").fill("99")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("101 to 120 of 120 cases")
    page.get_by_role("radio", name="Failed").check()
    expect_cases(page, [f"c{number}" for number in range(1, 100, 2)])
    page.get_by_role("button", name="Next").click()
    expect_cases(page, [f"c{number}" for number in range(101, 120, 2)])
    page.get_by_role("searchbox").fill("item-77.")
    expect_cases(page, ["c77"])


def test_markup_in_texts_is_shown_and_found_but_never_run(visit):
    page = visit(odd_everywhere())
    page.get_by_role("searchbox").fill("</script></style> &amp;")
    expect(page.get_by_role("status")).to_have_text("1 case")
    open_all(page)
    assert page.locator(".jg-opened .jg-box").first.inner_text() == SPELLED
    assert page.locator("img").count() == 0
    assert page.title() != "ran"


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, results, tmp_path):
    results.save(path := tmp_path / "report.html")
    with path.open("a") as file:
        file.write("<script>document.title = 'ran'</script>")
    with browser.new_page(offline=True) as page:
        page.goto(path.as_uri())
        assert page.title().startswith("ladder")


def test_nothing_overflows_a_narrow_window(visit):
    long = "w" * 300
    for results in (odd_everywhere(), evaluate(lambda case: False, [{"id": long, "output": long}])):
        page = visit(results, viewport={"width": 340, "height": 700})
        open_all(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_first_cases_can_be_read_without_scripts(visit, results):
    page = visit(results, java_script_enabled=False)
    expect_cases(page, [row.id for row in results])
    expect(page.get_by_role("searchbox")).to_have_count(0)


_LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = colour => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map(v => ((v / 255 + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = element => {
    if (element.parentElement) behind(element.parentElement);
    return paint(getComputedStyle(element).backgroundColor);
  };
  const written = [...document.querySelectorAll(".jurygraph :not(style, option)")]
    .filter(each => each.checkVisibility() && !each.children.length && each.textContent.trim());
  return Math.min(...written.map(each => {
    const ratio = behind(each) / paint(getComputedStyle(each).color);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks_for(visit, results, scheme):
    page = visit(results, color_scheme=scheme)
    open_all(page)
    assert 4.5 <= page.evaluate(_LEAST_CONTRAST) <= 21


@pytest.mark.parametrize("theme", ["color:#212121;background:#fff", "color:#ddd;background:#111"])
def test_a_display_follows_its_notebooks_theme_and_leaves_it_alone(browser, results, theme):
    host = f'<body style="{theme}"><table><tr><td class="jg-muted">a</table><h3>b</h3><p>c</p>'
    styles = """[...document.querySelectorAll("body, body > :not(div), body > table td")]
      .map(each => getComputedStyle(each)).map(s => [s.color, s.font, s.margin, s.padding])"""
    with browser.new_page(offline=True) as page:
        page.set_content(host)
        before = page.evaluate(styles)
        page.set_content(host + results._repr_html_() + results.jury._repr_html_())
        open_all(page)
        assert page.evaluate(styles) == before
        assert 4.5 <= page.evaluate(_LEAST_CONTRAST) <= 21


def test_a_report_shows_the_messages_and_pictures_and_loads_nothing(visit):
    page = visit(evaluate(scripted()[0], [CASE, {"output": "Other."}]))
    page.locator(".jg-case > summary").first.click()
    assert page.locator(".jg-chat > li").count() == 4
    assert "<img src=x" in page.locator(".jg-user").inner_text()
    widths = "images => Promise.all(images.map(i => i.decode().then(() => i.naturalWidth)))"
    assert page.locator("img").evaluate_all(widths) == [8, 9]
    page.get_by_label("Search the cases").fill("zoom")
    page.get_by_text("1 case", exact=True).wait_for()
