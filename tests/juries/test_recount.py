import asyncio
import random
from pathlib import Path

import pytest

from jurygraph import (
    Cascade,
    HumanJudge,
    InputError,
    Judge,
    Judgment,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Policy,
    Results,
    Stage,
    Usage,
    Verdict,
    compare,
    evaluate,
)
from jurygraph.testing import ScriptedModel
from tests.recorded import as_case, fitted, readers, simulate
from tests.votes import CASE, Fixed, prefers, run, scripted, seats

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
STRATEGIES = ["majority", "all_must_pass", "consensus", "weighted_average", "median"]


def random_judges(draw, depth=0):
    """A tree of judges by seat."""
    return {
        seat: random_judges(draw, depth + 1)
        if depth < 2 and draw.random() < 0.25
        else Fixed(draw.choice(["P", "P", "P", "F", "F", "A", "E", ".2", ".5", ".9"]))
        for seat in "abcd"[: draw.randint(1, 4)]
    }


def random_jury(draw, tree):
    """Those judges, in any order and under any rules but a race's."""
    if isinstance(tree, Judge):
        return tree
    judges = {seat: random_jury(draw, tree[seat]) for seat in draw.sample(list(tree), len(tree))}
    if draw.random() < 0.3:
        stops = ["fail", "pass", "sure"]
        return Cascade({s: Stage(j, stop_on=draw.choice(stops)) for s, j in judges.items()})
    strategy = draw.choice([*STRATEGIES, {"type": "at_least", "k": draw.randint(1, len(judges))}])
    options = {
        "veto": [seat for seat in judges if draw.random() < 0.15],
        "on_error": draw.choice(["unknown", "fail", "abstain", "pass"]),
        "early_stop": draw.random() < 0.5,
    }
    if strategy in ("majority", "weighted_average"):
        options["weights"] = {seat: draw.randint(1, 3) for seat in judges}
        options["quorum"] = draw.randint(1, len(judges))
    return Jury(judges, strategy=strategy, **options)


def test_a_recount_is_the_verdict_of_a_fresh_run_or_says_that_it_cant_know():
    async def check(seed):
        draw = random.Random(seed)
        tree = random_judges(draw)
        first, second = random_jury(draw, tree), random_jury(draw, tree)
        old, fresh = await first.avote(CASE), await second.avote(CASE)
        assert first.recount(old) == old, seed
        again = second.recount(old)
        had, wanted = (
            {p for p, v in each.walk() if not isinstance(v, Verdict)} for each in (old, fresh)
        )
        if wanted <= had:
            assert again == fresh, seed
            return "whole"
        if again.error and again.error.kind == "not_asked":
            return "open"
        assert again.status == fresh.status, seed
        return "settled"

    async def check_all():
        return {await check(seed) for seed in range(60)}

    assert asyncio.run(check_all()) == {"whole", "open", "settled"}


def test_no_judge_is_asked(way):
    judges = seats("P P F")
    verdict = run(way, Jury(judges), "vote", CASE)
    strict = Jury(judges, veto=["c"]).recount(verdict.to_dict())
    assert (verdict.status, strict.status, strict.decided_by) == ("pass", "fail", "c")
    assert [len(judge.seen) for judge in judges.values()] == [1, 1, 1]


@pytest.mark.parametrize(
    "rules",
    [
        {"strategy": "all_must_pass"},
        {"strategy": "all_must_pass", "on_error": "pass"},
        {"strategy": "consensus", "on_error": "abstain"},
        {"veto": ["c"]},
        {"weights": {"c": 5}},
        {"quorum": 3},
        {"strategy": lambda votes: all(votes)},
    ],
)
def test_a_skipped_seat_is_an_unknown_vote_and_never_an_absent_one(rules):
    judges = seats("P P F")
    again = Jury(judges, **rules).recount(Jury(judges, early_stop=True).vote(CASE))
    assert (again.status, again.error.kind, again.skipped) == ("error", "not_asked", ["c"])
    assert "never cast: c" in again.explain()


def test_a_seat_that_lost_a_race_is_unknown_too():
    judges = seats("P P") | {"slow": LLMJudge("Right.", model=ScriptedModel(delay=60))}
    racing = Jury(judges, early_stop="race")
    verdict = asyncio.run(racing.avote(CASE))
    assert racing.recount(verdict) == verdict
    assert Jury(judges).recount(verdict).passed
    assert Jury(judges, strategy="all_must_pass").recount(verdict).error.kind == "not_asked"


def test_a_nested_jury_that_is_left_open_is_not_counted_by_on_error():
    judges = seats("P P F")
    verdict = Jury({"panel": Jury(judges, early_stop=True)}).vote(CASE)
    lenient = Jury({"panel": Jury(judges, strategy="all_must_pass")}, on_error="pass")
    assert "never cast: panel/c" in lenient.recount(verdict).error.message


def test_a_cascade_can_be_tried_on_a_jurys_votes_and_counts_only_the_calls_it_would_make():
    judges = {"gate": Fixed("F"), "model": scripted()[0]}
    verdict = Jury(judges).vote(CASE)
    again = Cascade(judges).recount(verdict)
    assert (again.decided_by, again.skipped) == ("gate", ["model"])
    assert (verdict.usage.calls, again.usage.calls) == (1, 0)


def test_a_seat_can_be_left_out_and_a_lone_judge_keeps_its_score():
    judges = seats(".8 F F")
    alone = Jury({"a": judges["a"]})
    again = alone.recount(Jury(judges).vote(CASE))
    assert (again, again.score) == (alone.vote(CASE), 0.8)


@pytest.mark.parametrize(
    ("judges", "message"),
    [
        (lambda: {"in": Jury(seats("P P P"))}, "no seat 'in/c', only 'in/a', 'in/b'"),
        (lambda: {"in": Jury(seats("P F"))}, "'in/b' has changed"),
        (lambda: {"in": Fixed("P")}, "'in' has changed"),
        (lambda: {"in": Jury({"a": Jury(seats("P"))})}, "'in/a' has changed"),
    ],
)
def test_a_vote_counts_only_for_the_judge_that_cast_it(judges, message):
    verdict = Jury({"in": Jury(seats("P P"))}).vote(CASE)
    with pytest.raises(InputError, match=message):
        Jury(judges()).recount(verdict)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("results.jsonl", r"Results\.read"),
        (Judgment(passed=True), "a jury's Verdict"),
        (Verdict(passed=True, individual=[Judgment(judge="a", passed=True)]), "which judges"),
    ],
)
def test_only_a_jurys_verdict_is_recounted(given, message):
    with pytest.raises(InputError, match=message):
        Jury(seats("P")).recount(given)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("answers", [("new", "old"), ("new", "none"), ("none", "none")])
def test_graded_ties_count_as_in_a_run(strategy, answers):
    models = [ScriptedModel(prefers(answer, "much")) for answer in answers]
    pair = Jury.second_opinion(models=models, pairwise=True, near=0.5)
    assert isinstance(pair.seats["first"], PairwiseJudge)
    case = {"input": "Which?", "output": "new", "reference": "old"}
    verdict, jury = pair.vote(case), Jury(pair.seats, strategy=strategy)
    assert verdict.error is None
    assert jury.recount(verdict) == jury.vote(case)
    assert pair.recount(jury.vote(case)) == verdict


def test_a_policy_gives_what_it_would_have_or_names_the_vote_that_it_lacks():
    cases, judges = [as_case(row) for row in simulate(12, seed=2)], readers()
    everyone, policy = Jury(judges, strategy="all_must_pass"), Jury(judges, strategy=fitted())
    live = evaluate(policy, cases)
    assert list(policy.recount(evaluate(everyone, cases))) == list(live)
    stopped = Jury(judges, early_stop=True).vote(as_case(dict.fromkeys(judges, "pass")))
    assert policy.recount(stopped).error.kind == "not_asked"


def sliced(judges):
    member = {"name": "a", "reads": "vote", "weight": 2, "cost": 1, "mean": 0.5}
    policy = {"judges": [member | {"covariance": [0.25]}], "bias": -1, "seats": {"a": None}}
    return Jury(judges, strategy=Policy.of(policy | {"by": "topic", "intercepts": {"law": -3.0}}))


def test_a_sliced_policy_needs_the_case_unless_the_verdict_names_its_slice(tmp_path):
    judges, case = seats("P"), CASE | {"metadata": {"topic": "Law"}}
    verdict, policy = Jury(judges).vote(case), sliced(judges)
    fresh = policy.vote(case)
    assert (fresh.status, policy.vote(CASE).status) == ("fail", "pass")
    assert policy.recount(verdict, case=case) == policy.recount(fresh) == fresh
    with pytest.raises(InputError, match="case=…"):
        policy.recount(verdict)

    results = evaluate(Jury(judges), [case])
    assert policy.recount(results)[0].verdict == fresh
    results.save(tmp_path / "bare.jsonl", cases=False)
    with pytest.raises(InputError, match=r"Case '1'.*saved with their cases"):
        policy.recount(Results.read(tmp_path / "bare.jsonl"))


def test_recounted_results_are_those_of_a_fresh_run_at_no_cost(tmp_path):
    judges = seats("P F") | {"model": scripted()[0]}
    questions = [{"id": name, "input": f"{name}?"} for name in "xy"]
    options = {"task": lambda _: "Paris", "trials": 2}
    strict = Jury(judges, strategy="all_must_pass")
    old = evaluate(Jury(judges), questions, store=tmp_path / "runs.db", **options)
    again, fresh = strict.recount(old), evaluate(strict, questions, **options)
    assert list(again) == list(fresh)
    assert (old.passed, again.failed, again.trials) == (4, 4, 2)
    assert (again.usage, again.spent, again.run_id) == (fresh.usage, Usage(), None)

    for suffix in ("jsonl", "csv", "html", "xml"):
        again.save(tmp_path / f"again.{suffix}")
    assert compare(tmp_path / "again.jsonl", fresh).is_same_jury
    change = compare(old, again)
    assert (change.regressed, change.juries_differ) == (["x", "y"], True)


def test_cases_that_had_no_verdict_still_have_none():
    def task(messages):
        return {"x?": "Paris"}[messages if isinstance(messages, str) else messages[-1].text]

    judges = {"a": Fixed("P"), "person": HumanJudge()}
    old = evaluate(Cascade(judges), [{"input": "x?"}, {"input": "y?"}], task=task)
    again = Jury(judges, on_error="pass").recount(old)
    assert [row.outcome for row in again] == ["waiting", "error"]
    assert again.task_errors == 1


def test_a_results_file_in_format_1_is_recounted_with_its_labels():
    judges = {text: LLMJudge(text, model=ScriptedModel()) for text in ("True.", "Kind.")}
    old = Results.read(FORMAT_1 / "results.jsonl")
    assert list(Jury(judges).recount(old)) == list(old)
    again = Cascade(judges).recount(old)
    assert (again.passed, again.usage.calls, again.label_count) == (12, 36, 24)
