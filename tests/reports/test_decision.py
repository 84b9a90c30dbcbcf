from markdown_it import MarkdownIt
from rich.console import Console

from jurygraph import Deliberation
from jurygraph.reports.decision import decision_view, markdown
from tests.deliberation.panels import DOWN, panel

ODD = [
    "![x](img.png) <img src=x> [red]hot[/] `a` **b** &amp; \x1b[2J",
    "# Title",
    "1. one",
    "- two",
    "---",
]


def odd_decision():
    choice = "<b>A</b>\n# [link](x)"
    said = {"choice": choice, "arguments": ODD[:2], "misframed": True, "better_question": ODD[1]}
    model = panel(
        [said, said, DOWN], {1: [said], 2: [said]}, verdict={"reasons": ODD[:4], "dissent": ODD[0]}
    )
    return Deliberation(model).decide(ODD[0], options=[choice, ODD[4]], rubric=["cost"])


def test_in_markdown_models_words_stay_words():
    tokens = MarkdownIt().parse(markdown(odd_decision()))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert sum(token.type == "heading_open" for token in tokens) == 6
    texts = {child.content.strip() for child in inline}
    assert {ODD[0].replace("\x1b", "\\x1b"), *ODD[1:], "PIVOT", "Lost:", "Ask instead:"} <= texts


def test_in_markdown_a_bare_number_starts_no_list():
    decision = Deliberation(panel(verdict={"reasons": ["2024.", "3)"]})).decide("Which?")
    texts = {
        child.content
        for token in MarkdownIt().parse(markdown(decision))
        for child in token.children or ()
    }
    assert {"2024.", "3)"} <= texts


def test_in_a_narrow_terminal_nothing_is_cut_and_nothing_drives_it():
    console = Console(width=40, color_system=None)
    with console.capture() as captured:
        console.print(decision_view(odd_decision(), verbose=True))
    shown = captured.get()
    assert "\x1b" not in shown
    assert "…" not in shown
    assert "[red]hot[/]" in shown
