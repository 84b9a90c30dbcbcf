import pytest

from jurygraph import InputError, Judgment, Jury
from jurygraph.voting import AtLeast, Consensus, Majority, Median, WeightedAverage
from tests.votes import CASE, Fixed, seats


def vote(votes, strategy="majority", **options):
    return Jury(seats(votes), strategy=strategy, **options).vote(CASE)


def outcome(verdict):
    return verdict.status + (", degraded" if verdict.degraded else "")


@pytest.mark.parametrize(
    ("strategy", "votes", "expected"),
    [
        ("majority", "P P F / P F F / P F / P A F", "pass / fail / fail / fail"),
        ("majority", "P P A / P A A / A A", "pass / abstain / abstain"),
        ("majority", "P P E / F F E", "pass, degraded / fail, degraded"),
        ("majority", "P F E / P E E / E", "error / error / error"),
        ("all_must_pass", "P P / P F / P A / F A", "pass / fail / abstain / fail"),
        ("all_must_pass", "P E / F E", "error / fail, degraded"),
        ("consensus", "P P A / P P F / F A A / P A A", "pass / fail / fail / abstain"),
        (Majority(tie="pass"), "P F", "pass"),
        (Majority(tie="abstain"), "P F / P F A", "abstain / abstain"),
        (Consensus(split="abstain"), "P P F / F F / P P", "abstain / fail / pass"),
        (AtLeast(2), "P P F F F / P A F / P F F / P P A A A", "pass / abstain / fail / pass"),
        ({"type": "at_least", "k": 1}, "P E / F E", "pass, degraded / error"),
    ],
)
def test_votes_come_to_the_documented_verdict(strategy, votes, expected):
    assert " / ".join(outcome(vote(each, strategy)) for each in votes.split("/")) == expected


@pytest.mark.parametrize(
    ("strategy", "votes", "weights", "status", "score"),
    [
        ("weighted_average", ".8 .6", {"a": 3, "b": 7}, "pass", 0.66),
        ("weighted_average", ".8 .2", {"a": 2, "b": 8}, "fail", 0.32),
        ("weighted_average", "P F", None, "pass", 0.5),
        (WeightedAverage(threshold=0.7), ".7 .7 .7", None, "pass", 0.7),
        ("weighted_average", f"{1 / 3} {2 / 3}", None, "pass", 0.5),
        ("median", ".9 .3 .7", None, "pass", 0.7),
        ("median", ".3 .5 .7 .9", None, "pass", 0.6),
        ("median", ".1 .3 .4", None, "fail", 0.3),
        (Median(threshold=0.8), ".9 .3 .7", None, "fail", 0.7),
        ("majority", "P F F", {"a": 6}, "pass", 0.75),
        ("majority", "P P F", {"a": 0.1, "b": 0.2, "c": 0.3}, "fail", 0.5),
        ("majority", "P P E", None, "pass", 1),
        ("majority", "P F E", None, "error", None),
        ("all_must_pass", ".9 .6 P", None, "pass", 0.6),
        ("consensus", "P P P F", None, "fail", 0.75),
    ],
)
def test_scores_are_exact(strategy, votes, weights, status, score):
    verdict = vote(votes, strategy, weights=weights)
    assert (verdict.status, verdict.score) == (status, score)


def test_averages_read_scores_and_not_each_judges_own_threshold():
    strict = [Fixed("F", 0.7), Fixed("F", 0.6)]
    assert Jury(strict, strategy="weighted_average").vote(CASE).passed


def test_quorum_sets_how_many_must_vote():
    assert vote("P A A", quorum=1).status == "pass"
    assert vote("P P A", quorum=3).status == "abstain"


@pytest.mark.parametrize("on_error", ["fail", "abstain", "pass"])
def test_on_error_counts_an_error_as_a_vote_and_still_shows_it(on_error):
    verdict = vote("P E", "all_must_pass", on_error=on_error)
    assert outcome(verdict) == f"{on_error}, degraded"
    assert verdict.individual[1].error.message == "RuntimeError: boom"


def test_an_error_verdict_names_the_judges_and_their_causes():
    assert vote("P F E").error.message == "c: RuntimeError: boom"


def test_a_veto_fails_the_jury_whatever_the_others_say():
    verdict = vote("F P P E", veto=["a"])
    assert (verdict.status, verdict.score, verdict.decided_by) == ("fail", 0, "a")
    assert vote("F A A", veto="a").status == "fail"


def test_a_veto_seat_that_abstains_or_errs_lets_nothing_pass():
    statuses = [vote(votes, veto=["a"]).status for votes in ("A P P", "A F F", "E P P")]
    assert statuses == ["abstain", "fail", "error"]


def test_a_function_is_a_strategy():
    def heavy(judgments, weights):
        total = sum(weights[each.judge] for each in judgments if each)
        return Judgment(passed=total >= 3, reasoning=f"{total:g} points")

    assert "3 points" in vote("P F P", heavy, weights={"a": 2}).reasoning
    assert [vote(votes, any).status for votes in ("F P", "F F", "F E")] == ["pass", "fail", "error"]


def test_a_strategys_metadata_is_the_verdicts():
    def counted(judgments):
        return Judgment(passed=True, metadata={"heard": len(judgments)})

    assert (
        vote("P F A", counted, veto=["a"]).metadata.items() >= {"heard": 2, "veto": ["a"]}.items()
    )
    assert vote("P F E", counted).metadata["heard"] == 2


@pytest.mark.parametrize("key", ["fingerprints", "one_question", "veto"])
def test_a_strategy_is_told_that_it_cant_set_what_calibration_reads(key, caplog):
    verdict = vote("P P", lambda judgments: Judgment(passed=True, metadata={key: "mine"}))
    assert verdict.passed
    assert verdict.metadata.get(key) != "mine"
    assert f"metadata[{key!r}] is dropped" in caplog.text


def test_a_vote_that_a_strategy_hands_back_keeps_its_metadata_to_itself(caplog):
    def noted(case):
        return Judgment(passed=True, metadata={"model": "mine"})

    for seat in (noted, Jury([noted])):
        verdict = Jury([seat], strategy=lambda votes: votes[0]).vote({"output": "x"})
        assert list(verdict.metadata) == ["fingerprints"]
    assert not caplog.text


def test_a_majority_is_exact_where_its_share_rounds_to_a_half():
    weights = {"a": 1e20, "b": 1e20, "c": 1}
    assert [vote(votes, weights=weights).status for votes in ("P F P", "P F F")] == ["pass", "fail"]


def test_errors_are_tried_every_way_under_a_function():
    assert vote("P E E", lambda votes: sum(map(bool, votes)) % 2 == 1).status == "error"


def test_a_strategy_that_crashes_gives_an_error_verdict():
    assert "ZeroDivisionError" in vote("P", lambda votes: 1 / 0).error.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"weights": {"a": bad}}, "positive")
            for bad in (0, -1, float("nan"), float("inf"), "2")
        ),
        ({"weights": {"z": 1}}, "Unknown seat"),
        ({"weights": {0: 2}}, "Unknown seat"),
        ({"weights": [1, 2]}, "map seat names"),
        ({"weights": {"a": 2}, "strategy": "median"}, "ignores weights"),
        ({"veto": ["z"]}, "Unknown seat"),
        ({"veto": [0]}, "Unknown seat"),
        ({"veto": [Fixed("P"), Fixed("P")]}, "Unknown seat"),
        ({"veto": True}, "seat names"),
        ({"quorum": 3}, "2 seats"),
        ({"quorum": 0.5}, "whole number"),
        ({"strategy": AtLeast(3)}, "2 seats"),
        ({"strategy": "at_least"}, "needs its k"),
        ({"strategy": "majorty"}, "Did you mean 'majority'"),
        ({"strategy": any, "early_stop": True}, "can't stop early"),
        ({"strategy": lambda: True}, "list of judgments"),
        ({"on_error": "skip"}, "Unknown on_error"),
    ],
)
def test_bad_rules_are_refused_at_construction(options, message):
    with pytest.raises(InputError, match=message):
        Jury(seats("P P"), **options)
