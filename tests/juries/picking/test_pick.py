import json
import pickle
from itertools import count

import pandas as pd
import pytest
from langchain_core.messages import AIMessage

from jurygraph import Case, InputError, Jury, PairwiseJudge, Picked
from jurygraph.testing import ScriptedModel
from tests.juries.picking.readers import Reader, readers
from tests.votes import Fixed, run, scripted


@pytest.mark.parametrize("way", ["sync", "async"])
def test_order_holds_indexes_and_the_rest_is_in_the_order_given(way):
    ranking = run(way, Jury(readers(1)), "pick", iter([".6", ".1", ".9"]))
    assert ranking
    assert ranking.best == ".9"
    assert ranking.order == [2, 0, 1]
    assert ranking.drafts == [".6", ".1", ".9"]
    assert [verdict.status for verdict in ranking.verdicts] == ["pass", "fail", "pass"]
    assert ranking.to_dict().items() >= {"passed": True, "best": ".9"}.items()
    assert Picked.of(json.loads(json.dumps(ranking.to_dict()))) == ranking
    assert pickle.loads(pickle.dumps(ranking)) == ranking
    assert str(ranking).splitlines() == [
        "Draft 2 is the best (2 passed, 1 failed)",
        "  [2] pass    0.90  '.9'",
        "  [0] pass    0.60  '.6'",
        "  [1] fail    0.10  '.1'",
    ]


def test_it_says_when_none_passed():
    ranking = Jury(readers(1)).pick([".4 x", ".4 y", "A", "E"])
    assert not ranking
    assert not ranking.passed
    assert ranking.best is None
    assert not ranking.tied
    assert repr(ranking) == (
        "<Picked: No draft passed, but a judge erred (2 failed, 1 abstained, 1 erred)>"
    )


@pytest.mark.parametrize("draft", ["", "None", 0])
def test_a_draft_that_looks_like_nothing_can_win(draft):
    ranking = Jury([lambda case: case.output != "x"]).pick(["x", draft])
    assert ranking
    assert ranking.best == draft


def test_identical_drafts_are_judged_once_and_are_no_tie():
    judge, model = scripted()
    ranking = Jury([judge]).pick(["a", Case(output="a", label="fail"), "a"])
    assert len(model.calls) == ranking.usage.calls == 1
    assert len(ranking.verdicts) == 3
    assert not ranking.tied


def test_usage_is_that_of_all_drafts():
    ranking = Jury([scripted()[0]]).pick(["a", "b"])
    assert ranking.usage == ranking.verdicts[0].usage + ranking.verdicts[1].usage
    assert ranking.usage.calls == 2
    assert "in a tie" in repr(ranking)


def test_judges_get_the_same_cases_in_the_same_order_whatever_the_positions():
    seen = []
    for drafts in ("abc", "cab"):
        judge = Fixed("P")
        Jury([judge]).pick(list(drafts), {"max_concurrency": 1}, input="Q")
        seen.append(judge.seen)
    assert seen[0] == seen[1]
    assert sorted(seen[0], key=str) == [Case(output=each, input="Q") for each in "abc"]


def test_an_id_that_holds_a_position_breaks_no_tie():
    winners = {
        Jury([Fixed("P")]).pick([Case(output=x, id=at) for at, x in enumerate(texts)]).best.output
        for texts in ("abcd", "bcda", "cdab", "dabc")
    }
    assert len(winners) == 1


def test_shared_fields_fill_in_what_a_whole_case_leaves_out():
    judge = Fixed("P")
    drafts = [
        Case(output="a", input="Own", label="pass", metadata={"model": "m"}),
        {"output": "b"},
        Case(messages=[("user", "Hi"), ("assistant", "c")]),
    ]
    Jury([judge]).pick(drafts, input="Q", context=["x"], metadata={"model": "?", "lang": "en"})
    a, b, c = sorted(judge.seen, key=lambda case: case.output)
    assert (a.input, a.label, a.metadata) == ("Own", None, {"model": "m", "lang": "en"})
    assert (b.input, b.context, c.input, len(c.messages)) == ("Q", "x", "Q", 2)


def test_the_best_is_the_very_object_that_was_given():
    drafts = [AIMessage(".9"), {"role": "assistant", "content": ".8"}, {"output": ".7"}, 0.6]
    judge = Reader(0)
    ranking = Jury([judge]).pick(drafts, messages=[("user", "Q")])
    assert ranking.best is drafts[0]
    assert ranking.scores == [0.9, 0.8, 0.7, 0.6]
    assert {case.input for case in judge.seen} == {"Q"}
    assert json.dumps(ranking.to_dict())


@pytest.mark.parametrize(
    ("drafts", "shared", "message"),
    [
        ("text", {}, "a list of outputs or cases, not one str"),
        (Case(output="a"), {}, "not one Case"),
        ({"a": "text"}, {}, "not one dict"),
        (pd.DataFrame({"output": ["a"]}), {}, "not one DataFrame"),
        (None, {}, "not one NoneType"),
        ([], {}, "no drafts"),
        (count(), {}, "at most 100 drafts"),
        (["a", None], {"messages": [("assistant", "b")]}, r"drafts\[1\]: None is no output"),
        (["a", ["b"]], {}, r"drafts\[1\]: Invalid Case: output"),
        (["a"], {"inptu": "Q"}, "Did you mean 'input'"),
        (["a"], {"output": "b"}, "Unknown shared field 'output'"),
        (["a"], {"run_id": "7"}, "needs a store"),
    ],
)
def test_bad_input_is_refused_before_any_judge_is_asked(drafts, shared, message):
    judge = Fixed("P")
    with pytest.raises(InputError, match=message):
        Jury([judge]).pick(drafts, **shared)
    assert not judge.seen


def test_a_pairwise_judge_needs_a_reference():
    def prefer_gold(messages):
        text = messages[-1].text
        is_first = "gold" in text and text.index("gold") < text.index("silver")
        return {"better": "A" if is_first or text.find("lead") > text.index("silver") else "B"}

    jury = Jury([PairwiseJudge(model=ScriptedModel(prefer_gold))])
    with pytest.raises(InputError, match="Pass reference="):
        jury.pick(["lead", "gold"])
    ranking = jury.pick(["lead", "gold"], reference="silver")
    assert ranking.best == "gold"
    assert ranking.verdicts[0].status == "fail"


def test_a_jury_that_has_picked_can_be_pickled():
    jury = Jury(readers(1))
    jury.pick([".9"])
    assert pickle.loads(pickle.dumps(jury)).pick([".6", ".8"]).best == ".8"


@pytest.mark.parametrize("second", ["The question.", {"input": "The question."}])
def test_a_question_in_the_place_of_the_config_is_shown_its_keyword(second):
    with pytest.raises(InputError, match=r"pick\(drafts, input="):
        Jury([Fixed("P")]).pick(["a"], second)


@pytest.mark.parametrize("draft", [{"text": "a"}, {}, {"answer": "a", "response": "b"}])
def test_a_draft_with_unclear_keys_gets_no_advice_on_columns(draft):
    with pytest.raises(InputError, match=r'drafts\[0\]: its keys .*{"output": ') as refusal:
        Jury([Fixed("P")]).pick([draft])
    assert "--" not in str(refusal.value)
