import pytest

from jurygraph import Cascade, Deliberation, Judgment, Jury, Review, Stage, evaluate
from jurygraph.testing import ScriptedModel
from jurygraph.voting import AtLeast
from tests.deliberation.panels import DOWN, GIVEN, flip, panel
from tests.reports.markup import Page
from tests.reports.runs import ODD, SPELLED, every_outcome, odd_everywhere


def shown(value):
    return Page(value._repr_html_()).text


def yes(case):
    return True


@pytest.mark.parametrize(
    "make",
    [
        lambda: Judgment(passed=False, reasoning=ODD),
        lambda: Jury({ODD: yes}),
        odd_everywhere,
        lambda: Review(ScriptedModel(ODD), judges=[yes]).run("Hello?"),
        lambda: Deliberation(panel(verdict={"next_step": ODD})).decide("A or B?", **GIVEN),
    ],
    ids=["judgment", "jury", "results", "reviewed", "decision"],
)
def test_a_display_loads_nothing_runs_nothing_and_keeps_text_as_text(make):
    page = Page(make()._repr_html_())
    assert SPELLED[:60] in page.text
    assert "\u202e" not in page.text
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href", "id"} & {name for name, _ in page.attributes}
    assert {"mathjax_ignore", "tex2jax_ignore"} <= set(page.attributes[0][1].split())


def test_a_verdict_shows_who_decided_and_who_was_skipped():
    no = {"no": lambda case: Judgment(passed=False, score=0.2, reasoning="Too long.")}
    verdict = Cascade(no | {"later": yes}).vote({"output": "a"})
    assert shown(verdict) == (
        "fail cascade score 0.20 fail no decided score 0.20 Too long. skipped later"
    )


def test_a_cascade_draws_its_stages_rules_and_seats():
    first = Jury({"a": yes, "b": yes}, weights={"a": 2}, veto=["b"], name="first")
    second = Jury({"c": yes}, strategy=AtLeast(1), name="second")
    assert shown(Cascade([Stage(first, stop_on="sure"), second], name="gate")) == (
        "gate cascade first majority a weight 2 python b veto python "
        "if unsure second at least k 1 c python No model calls."
    )


def test_a_few_results_are_all_shown():
    text = shown(every_outcome())
    assert "pass pass Zürich" in text
    assert "not shown" not in text


def test_of_many_results_ten_that_need_a_look_are_shown():
    cases = [{"id": f"c{number}", "output": str(number)} for number in range(40)]
    text = shown(evaluate(lambda case: int(case.output) < 20, cases))
    assert [number for number in range(40) if f"c{number} " in text] == list(range(20, 30))
    assert "30 cases not shown" in text


def test_a_decision_shows_its_reasons_and_each_jurors_path():
    model = panel(["A", "B", "A", DOWN], {2: [flip("A")]})
    text = shown(Deliberation(model, size=4, retries=0).decide("A or B?", **GIVEN))
    assert "A LOW confidence Reasons It is cheaper. It is faster." in text
    assert "B 80%, grade B A 80%, grade B earned flip" in text
    assert "counted the blind votes" in text
    assert "the line went dead" in text


def test_a_deliberation_in_a_seat_shows_its_decision():
    judge = Deliberation(panel(["pass"] * 3)).as_judge("The output is polite.")
    assert "Next step Order it." in shown(Jury([judge]).vote({"output": "Thanks."}))


def test_a_review_shows_each_draft_and_who_sent_it_back():
    def cited(case):
        return "[1]" in case.output

    text = shown(Review(ScriptedModel("Soon.", "Monday [1]."), judges=[cited]).run("When?"))
    assert text.startswith("approved 2 drafts reviewed")
    assert "Draft 1 rejected by cited Soon." in text
    assert "Draft 2 approved by cited Monday [1]." in text
