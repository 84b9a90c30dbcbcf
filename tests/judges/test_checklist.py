import json
import re
from itertools import product

import pytest

from jurygraph import Checklist, InputError, Jury, Results, evaluate, load
from jurygraph.testing import ScriptedModel
from tests.chats import BOOKING
from tests.votes import run

SAYS = {"y": "pass", "n": "fail", "?": "abstain"}


def reader():
    """A model for which item N holds if the output's Nth letter is y, and which crashes on a !."""

    def reply(messages):
        output, number = re.search(
            r"<output>\n(.*)\n</output>\n<criterion>\n(\d+)", messages[-1].text
        ).groups()
        letter = output[int(number)]
        return {"reasoning": "So.", "verdict": SAYS[letter]} if letter in SAYS else RuntimeError()

    return ScriptedModel(reply)


def items(*points):
    return [{"criterion": f"{at} holds.", "points": each} for at, each in enumerate(points)]


@pytest.mark.parametrize(
    ("points", "output", "threshold", "status", "score"),
    [
        ((1, -5), "yn", 1, "pass", 1),
        ((1, -5), "yy", 0.1, "fail", 0),
        ((1, 1), "yn", 1, "fail", 0.5),
        ((3, 1, -1), "yyy", 0.75, "pass", 0.75),
        ((0.1, 0.2, 0.7), "yyn", 0.3, "pass", 0.3),
        ((-1, -3), "yn", 0.5, "pass", 0.75),
        ((3, 1), "y!", 0.75, "pass", 0.75),
        ((3, 1), "n!", 0.75, "fail", 0),
        ((3, 1), "!y", 0.75, "error", None),
        ((1, -5), "y!", 0.1, "error", None),
        ((1, -5), "y?", 0.1, "abstain", None),
    ],
)
def test_the_score_is_the_share_of_points_won(way, points, output, threshold, status, score):
    judge = Checklist(items(*points), model=reader(), threshold=threshold)
    verdict = run(way, judge, "vote", {"output": output})
    assert (verdict.status, verdict.score) == (status, score)
    assert verdict.degraded == ("!" in output and status != "error")
    assert [vote.metadata["points"] for vote in verdict.individual] == list(points)


def test_a_ruling_stands_only_if_no_missing_vote_could_change_it():
    judge = Checklist(items(2, 1, -2), model=reader(), threshold=0.6)
    results = evaluate(judge, [{"output": "".join(each)} for each in product("yn!", repeat=3)])
    status = {row.case.output: row.verdict.status for row in results}
    for output, found in status.items():
        ways = {status["".join(way)] for way in product(*("yn" if c == "!" else c for c in output))}
        assert found == (ways.pop() if len(ways) == 1 else "error")


def test_each_item_is_a_visible_stored_and_counted_vote(tmp_path):
    model, store = reader(), tmp_path / "s.db"
    cases = [{"output": "yyy"}, {"output": "yny"}]
    jury = Jury([Checklist(items(1, -5), model=model), lambda case: True])
    results = evaluate(jury, cases, store=store, out=tmp_path / "out.jsonl")
    assert list(results.judges) == [
        "checklist",
        "checklist/0 holds.",
        "checklist/1 holds.",
        "lambda",
    ]
    for each in results, Results.read(tmp_path / "out.jsonl"):
        assert (each.judges["checklist/1 holds."].failed, each.usage.calls) == (1, 4)
    assert results[0].flat()["reasons"] == "checklist/1 holds.: So."
    changed = evaluate(Checklist(items(2, -1, 1), model=model, threshold=0.5), cases, store=store)
    assert (changed.spent.calls, changed.reused, changed.passed) == (2, 4, 2)


def test_a_budget_counts_items_and_a_rerun_asks_only_the_rest(tmp_path):
    judge, store = Checklist(items(1, 1, 1), model=reader(), threshold=0.1), tmp_path / "s.db"
    assert evaluate(judge, [{"output": "yyy"}], store=store, max_calls=2).not_run == 1
    assert evaluate(judge, [{"output": "yyy"}], store=store).spent.calls == 1


@pytest.mark.parametrize(
    ("rubric", "statuses"),
    [
        ("0 holds.\nIn two lines.", ["pass"]),
        (["0 holds.", "1 holds."], ["pass", "fail"]),
        ([each | {"tags": ["a"]} for each in items(1, -2)], ["pass", "pass"]),
        (json.dumps(items(1, -2)), ["pass", "pass"]),
        (str(items(-1, 2)), ["fail", "fail"]),
    ],
)
def test_a_case_can_bring_its_own_items(rubric, statuses):
    verdict = Checklist(per_case="rubrics", model=reader()).vote(
        {"output": "yn", "rubrics": rubric}
    )
    assert [vote.status for vote in verdict.individual] == statuses
    assert verdict.individual[0].judge == "item 1"
    assert verdict.individual[0].reasoning.startswith("[0 holds.")


@pytest.mark.parametrize(
    ("rubric", "kind"),
    [
        *((blank, "missing_field") for blank in (None, " ", [], "[]")),
        ([{"criterion": "0", "weight": -5}], "bad_rubric"),
        ([{"criterion": "0", "weight": "-5"}], "bad_rubric"),
        ([{"criterion": "0", "points": "-5"}], "bad_rubric"),
        ([{"criterion": "0", "points": None}], "bad_rubric"),
        ([{"text": "0"}], "bad_rubric"),
        ('[{"criterion": "0"', "bad_rubric"),
        (["0"] * 101, "bad_rubric"),
    ],
)
def test_a_case_without_usable_items_is_an_error(rubric, kind):
    model = reader()
    judge = Checklist(items(1), per_case="rubrics", model=model)
    assert (judge.vote({"output": "y", "rubrics": rubric}).error.kind, model.calls) == (kind, [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs `items`, or `per_case`"),
        ({"items": ["a", "a"]}, "are the same"),
        ({"items": items(0)}, "0 points"),
        ({"items": items(float("nan"))}, "finite"),
        ({"items": ["a"], "threshold": 0}, "above 0"),
    ],
)
def test_a_checklist_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Checklist(model=reader(), **options)


def test_a_jury_file_gives_the_same_checklist(tmp_path):
    options = {"items": ["Is kind.", *items(-2)], "per_case": "rubrics", "model": "openai:m"}
    options |= {"threshold": 0.5, "sees": ["messages"]}
    (tmp_path / "jury.json").write_text(json.dumps({"type": "checklist", **options}))
    judge = load(tmp_path / "jury.json").seats["checklist"]
    assert judge.settings() == Checklist(**options).settings()
    assert "Booked: AB12." in judge.prompt({"messages": BOOKING})[-1].text
