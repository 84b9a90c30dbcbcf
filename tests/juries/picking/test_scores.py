import random
import re

import pytest

from jurygraph import Cascade, Checklist, Jury, PairwiseJudge, Policy, Stage
from jurygraph.testing import ScriptedModel
from tests.juries.picking.readers import Reader, readers
from tests.votes import FAIL, PASS, Fixed


def scores(jury, *drafts):
    return jury.pick(drafts).scores


def policy(reads="score"):
    members = [
        {"name": name, "reads": reads, "weight": 4, "cost": 1, "mean": 0.5, "covariance": row}
        for name, row in {"a": [0.1], "b": [0.05, 0.1]}.items()
    ]
    return Policy(bias=-4, judges=members, seats={"a": None, "b": None})


@pytest.mark.parametrize("strategy", ["majority", "all_must_pass", "consensus", "weighted_average"])
def test_the_seats_scores_decide_and_not_the_share_that_passed(strategy):
    ranking = Jury(readers(2), strategy=strategy).pick([".6 .6", ".9 .8"])
    assert (ranking.best, ranking.scores, ranking.tied) == (".9 .8", [0.6, 0.85], False)


def test_a_bare_vote_is_one_or_zero_and_weights_count():
    jury = Jury(readers(3), weights={"a": 2})
    assert scores(jury, ".9 P F", ".6 P P", "1 P F") == [0.7, 0.8, 0.75]


def test_a_draft_that_passed_comes_before_any_that_did_not():
    ranking = Jury(readers(3)).pick(["1 .49 .49", ".5 .5 0", "0 0 0"])
    assert ranking.order == [1, 0, 2]
    assert ranking.scores[0] > ranking.scores[1]


def test_a_veto_and_a_gate_come_before_any_score():
    drafts = ["F 1 1", "E 1 1", "A 1 1", "P .5 .5"]
    for jury in (Jury(readers(3), veto=["a"]), Cascade([Reader(0), Jury(readers(2, 1))])):
        ranking = jury.pick(drafts)
        assert ranking.best == "P .5 .5"
        assert ranking.scores[:3] == [0, 0, 0]


def test_a_gate_spares_the_later_stages_and_its_score_only_breaks_ties():
    gate, last = Reader(0), Reader(1)
    ranking = Cascade([gate, last]).pick(["1 .7", ".6 .9", ".7 .9", "F 1"])
    assert ranking.order == [2, 1, 0, 3]
    assert ranking.scores == [0.7, 0.9, 0.9, 0]
    assert len(last.seen) == 3
    assert not ranking.tied


def test_a_stage_that_ends_the_run_stands_in_for_the_later_ones():
    cascade = Cascade([Stage(Jury(readers(2)), stop_on="sure"), Reader(2)])
    assert scores(cascade, ".8 .8 F", ".6 .4 P", ".9 .4 P") == [0.8, 0.75, 0.825]


def test_an_error_does_not_take_a_draft_on_to_kinder_stages():
    cascade = Cascade(
        [Stage(Reader(0), stop_on="sure"), Stage(Reader(1), stop_on="sure"), Reader(2)]
    )
    ranking = cascade.pick([".55 1 1", "E 1 1", "E .9 1"])
    assert ranking.order == [0, 1, 2]
    assert ranking.degraded


@pytest.mark.parametrize("early_stop", [True, "race"])
def test_every_seat_is_heard_at_every_depth(early_stop):
    inner = Jury(readers(3), early_stop=early_stop)
    outer = Jury({"inner": inner, **readers(2, 3)}, early_stop=early_stop)
    for jury in (outer, Cascade([outer])):
        assert scores(jury, ".9 .9 0 .6 .6", ".9 .9 .9 .6 .6") == [0.6, 0.7]


def test_a_median_or_a_function_makes_the_score_and_the_mean_breaks_its_ties():
    ranking = Jury(readers(3), strategy="median").pick(["1 .7 .7", ".8 .8 0", ".8 .8 .1"])
    assert (ranking.order, ranking.scores) == ([2, 1, 0], [0.7, 0.8, 0.8])
    lowest = Jury(readers(2), strategy=lambda votes: min(vote.score for vote in votes))
    assert scores(lowest, "1 .6", ".7 .7", "1 A") == [0.6, 0.7, 0]
    no_score = Jury(readers(2), strategy=lambda votes: all(votes))
    assert no_score.pick([".6 .6", ".9 .9"]).order == [1, 0]


def test_a_policy_ranks_by_its_probability():
    ranking = Jury(readers(2), strategy=policy()).pick([".6 .6", ".9 .9", ".1 .1"])
    assert ranking.scores == [verdict.score for verdict in ranking.verdicts]
    assert ranking.order == [1, 0, 2]
    assert Jury(readers(2), strategy=policy("vote")).pick([".6 .6", ".9 .9"]).order == [1, 0]


def test_a_checklist_counts_with_its_points():
    def rule(messages):
        prompt = " ".join(message.text for message in messages)
        return PASS if ("Is short." in prompt) == ("terse" in prompt) else FAIL

    items = [{"criterion": "Is short.", "points": 3}, "Is kind."]
    jury = Jury([Checklist(items, model=ScriptedModel(rule), threshold=0.2)])
    assert scores(jury, "lovely", "terse") == [0.25, 0.75]


@pytest.mark.parametrize("graded", [False, True])
def test_a_tie_with_the_reference_lies_between_a_win_and_a_loss(graded):
    def longer(messages):
        a, b = re.findall("zz+", messages[-1].text)
        return {"better": ("A" if a > b else "B") + (" clearly" if graded else "")}

    jury = Jury([PairwiseJudge(model=ScriptedModel(longer), graded=graded)])
    assert jury.pick(["zz", "zzz", "zzzz"], reference="zzz").scores == [0, 0.5, 1]


def test_a_second_opinion_is_asked_about_every_draft():
    first = ScriptedModel({"score": 5}, model_name="first")
    second = ScriptedModel(lambda messages: {"score": 5 if "gold" in messages[-1].text else 3})
    pair = Jury.second_opinion("The output is right.", models=[first, second])
    for jury in (pair, Jury([pair]), Cascade([pair])):
        assert scores(jury, "lead", "gold") == [0.75, 1]


def opinions(**options):
    """A second opinion whose grades are the digits after "grades:" in the draft."""

    def model(at):
        def grade(messages):
            return {"score": re.search(r"grades:(\w+)", messages[-1].text)[1][at]}

        return ScriptedModel(grade, model_name=f"model-{at}")

    return Jury.second_opinion("The output is right.", models=[model(0), model(1)], **options)


@pytest.mark.parametrize(
    "jury",
    [
        opinions,
        lambda: opinions(near=0),
        lambda: Jury([opinions(), Fixed(".2")], strategy="weighted_average"),
        lambda: Cascade([Stage(opinions(), stop_on="sure"), Fixed("F")]),
    ],
)
def test_a_second_opinion_gives_a_draft_the_status_of_a_vote(jury):
    jury, drafts = jury(), [f"grades:{each}" for each in ("51", "5e", "25", "15", "e5", "4e")]
    votes = [jury.vote({"output": draft}) for draft in drafts]
    assert [(each.status, each.score) for each in jury.pick(drafts).verdicts] == [
        (each.status, each.score) for each in votes
    ]


def test_a_second_grade_that_errs_ranks_like_the_worst():
    assert scores(opinions(), "grades:51", "grades:5e", "grades:52") == [0.5, 0.5, 0.625]


def test_an_error_in_a_gate_limits_the_later_stages():
    ranking = Cascade([opinions(), Reader(0)]).pick(["1 grades:5e", ".75 grades:55"])
    assert (ranking.order, ranking.scores) == ([1, 0], [0.5, 0.75])


@pytest.mark.parametrize("strategy", ["majority", "weighted_average", "median"])
def test_a_nested_jury_of_one_ranks_by_its_judges_score(strategy):
    first, second = Jury([Reader(0)]), Jury([Reader(1)])
    jury = Jury([first, lambda case: second.vote(case)], strategy=strategy)
    assert scores(jury, ".6 .8", ".9 .7") == [0.7, 0.8]


def test_a_jury_that_a_function_asks_gains_nothing_from_an_error():
    inner = Jury(readers(3))
    ranking = Jury([lambda case: inner.vote(case)]).pick([".6 .6 .6", ".9 .9 E", ".9 .9 .9"])
    assert ranking.order == [2, 0, 1]


JURIES = {
    "majority": lambda: Jury(readers(3), weights={"b": 2}),
    "average": lambda: Jury(readers(3), strategy="weighted_average", on_error="abstain"),
    "median": lambda: Jury(readers(3), strategy="median", on_error="pass"),
    "nested": lambda: Jury([Jury(readers(2), veto=["a"]), Reader(2)], on_error="pass"),
    "cascade": lambda: Cascade([Stage(Jury(readers(2)), stop_on="sure"), Reader(2)]),
    "policy": lambda: Jury(readers(2), strategy=policy()),
}


@pytest.mark.parametrize("kind", JURIES)
def test_an_error_never_raises_a_score(kind):
    rng, drafts = random.Random(kind), []
    for _ in range(12):
        words = rng.choices(["0", ".3", ".5", ".8", "1", "P", "F"], k=3)
        drafts.append(" ".join(words))
        words[rng.randrange(3)] = "E"
        drafts.append(" ".join(words))
    found = scores(JURIES[kind](), *drafts)
    pairs = list(zip(found[::2], found[1::2], strict=True))
    assert all(erred <= whole for whole, erred in pairs)
    assert any(erred < whole for whole, erred in pairs)


@pytest.mark.parametrize("kind", JURIES)
def test_any_order_of_the_drafts_gives_the_same_ranking(kind):
    rng, jury = random.Random(kind), JURIES[kind]()
    votes = [" ".join(rng.choices([".3", ".8", "P", "P", "A", "E"], k=3)) for _ in range(3)]
    drafts = [f"{vote} {twin}" for vote in [*votes, "1 1 1"] for twin in "xy"]
    rankings = set()
    for _ in range(3):
        rng.shuffle(drafts)
        ranking = jury.pick(drafts)
        assert ranking.tied
        assert ranking.best == drafts[ranking.order[0]]
        rankings.add(tuple((drafts[at], ranking.scores[at]) for at in ranking.order))
    assert len(rankings) == 1
