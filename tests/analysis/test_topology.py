"""What the plan says about calls is checked against runs."""

import json
import random
from itertools import product

import pytest

from jurygraph import Cascade, Case, HumanJudge, Judgment, Jury, LLMJudge, PairwiseJudge, Stage
from jurygraph.analysis.topology import shape
from jurygraph.judges import Length
from jurygraph.judges.base import Judge
from jurygraph.reports.plan import plan_of
from jurygraph.testing import ScriptedModel
from jurygraph.voting import AllMustPass, AtLeast, Consensus, Majority
from jurygraph.voting.procedure import Needs


def llm(model="a", criteria="It is right.", **options):
    return LLMJudge(criteria, model=f"openai:{model}", **options)


def panel(size, **options):
    return Jury([llm(f"m{number}") for number in range(size)], **options)


def check():
    return Length(max=10)


def gated():
    return Cascade([check(), llm()])


def averaged(*judges):
    return Jury(judges, strategy="weighted_average")


def early(size, **options):
    return panel(size, early_stop=True, **options)


def never_called(judgments):
    raise SystemExit("the plan ran a user's strategy")


CALLS = {  # fewest, most, longest chain
    "plain checks": (lambda: Jury([check(), HumanJudge()]), 0, 0, 0),
    "a full vote": (lambda: panel(3), 3, 3, 1),
    "pairwise asks both ways at once": (lambda: Jury([PairwiseJudge(model="openai:a")]), 2, 2, 1),
    "early stop": (lambda: early(5), 3, 5, 3),
    "a heavy seat still needs a quorum": (lambda: early(3, weights={"llm": 5}), 2, 3, 2),
    "a veto": (lambda: early(5, veto=["llm"]), 1, 5, 5),
    "all must pass": (lambda: early(4, strategy="all_must_pass"), 1, 4, 4),
    "a gate": (lambda: Cascade([check(), panel(3), llm()]), 0, 4, 2),
    "sure needs every seat or a dissent": (
        lambda: Cascade([Stage(early(3), stop_on="sure"), llm()]), 3, 4, 3,
    ),
    "abstentions can end a sure stage's vote": (
        lambda: Cascade([Stage(early(7), stop_on="sure"), HumanJudge()]), 4, 7, 4,
    ),
    "an ancestor reads the score": (lambda: averaged(early(3), check()), 3, 3, 1),
    "and reads it through a cascade": (lambda: averaged(Cascade([early(3)])), 3, 3, 1),
    "the free way out doesn't stop the run": (
        lambda: Cascade([Stage(gated(), stop_on="pass"), panel(3)]), 1, 4, 2,
    ),
    "a user's strategy": (lambda: Jury([early(3), gated()], strategy=never_called), 3, 4, 1),
    "256 seats": (lambda: Jury.repeat(llm(), 255, early_stop=True), 128, 255, 128),
}  # fmt: skip


@pytest.mark.parametrize(("make", "fewest", "most", "chain"), CALLS.values(), ids=CALLS)
def test_calls_and_chain(make, fewest, most, chain):
    plan = plan_of(make())
    assert plan["calls"] == {"fewest": fewest, "most": most}
    assert sum(step["calls"] for step in plan["longest_chain"]) == chain


def test_a_search_too_large_still_gives_a_lower_bound():
    weights = {f"s{number}": 1 + 2**-number for number in range(24)}
    jury = Jury({seat: Cascade([llm(), llm()]) for seat in weights}, weights=weights)
    assert shape(jury)["calls"] == {"fewest": 24, "most": 48}


def test_real_runs_reach_both_ends_of_the_range():
    spent = set()
    for said in product(["pass", "fail"], repeat=3):
        judges = [LLMJudge("It is right.", model=ScriptedModel(word)) for word in said]
        jury = Cascade([Stage(check(), stop_on="pass"), Jury(judges, early_stop=True)])
        spent.add(jury.vote(Case(output="longer than ten")).usage.calls)
    assert shape(jury)["seats"][1]["calls"] == {"fewest": min(spent), "most": max(spent)}


class Costing(Judge):
    def __init__(self, calls):
        super().__init__()
        self.calls = (calls, calls)


def random_jury(rng, leaves):
    if leaves == 1:
        return Costing(rng.choice([0, 1, 1, 2]))
    cuts = sorted(rng.sample(range(1, leaves), rng.randint(1, leaves - 1)))
    sizes = [end - start for start, end in zip([0, *cuts], [*cuts, leaves], strict=True)]
    seats = {f"s{number}": random_jury(rng, size) for number, size in enumerate(sizes)}
    if rng.random() < 0.45:
        rules = ["fail", "pass", "sure"]
        return Cascade({name: Stage(seats[name], stop_on=rng.choice(rules)) for name in seats})
    options = rng.choice(
        [
            {"strategy": Majority(tie=rng.choice(["fail", "pass", "abstain"]))},
            {"weights": {seat: rng.choice([1, 2, 3]) for seat in seats}},
            {"quorum": rng.randint(1, len(seats))},
            {"strategy": Consensus(split=rng.choice(["fail", "abstain"]))},
            {"strategy": AtLeast(rng.randint(1, len(seats)))},
            {"strategy": rng.choice(["all_must_pass", "median", "weighted_average"])},
        ]
    )
    veto = [seat for seat in seats if rng.random() < 0.15]
    return Jury(seats, veto=veto, early_stop=rng.random() < 0.8, **options)


def every_run(judge, needs):
    """Each verdict and its calls, by trying every vote with no short cut."""
    if not judge.seats:
        statuses = ("pass", "fail", "abstain", "error")
        return [(Judgment(status=status), judge.calls[0]) for status in statuses]
    procedure = judge.voting_procedure
    runs = {
        seat: every_run(member, procedure.needs_from(seat, needs))
        for seat, member in judge.seats.items()
    }

    def go_on(votes, calls, wave):
        if not (wave := wave or procedure.next_seats(votes, needs)):
            yield procedure.verdict(judge.name, votes), calls
        for vote, more in runs[wave[0]] if wave else ():
            named = vote.model_copy(update={"judge": wave[0]})
            yield from go_on({**votes, wave[0]: named}, calls + more, wave[1:])

    return list(go_on({}, 0, []))


@pytest.mark.parametrize("seed", range(40))
def test_the_range_equals_that_of_every_possible_run(seed):
    jury = random_jury(random.Random(seed), 4)
    spent = [calls for _, calls in every_run(jury, Needs())]
    assert shape(jury)["calls"] == {"fewest": min(spent), "most": max(spent)}


def test_the_shape_is_plain_data():
    inner = Jury({"big": llm("b"), "short": check()}, weights={"big": 2}, veto=["short"])
    top = shape(Cascade({"panel": Stage(inner, stop_on="sure"), "person": HumanJudge()}))
    assert json.loads(json.dumps(top)) == top
    assert [(s["type"], s["stop_on"]) for s in top["seats"]] == [("jury", "sure"), ("human", None)]
    assert top["seats"][0]["seats"][0] == {
        "name": "big",
        "type": "llm",
        "weight": 2,
        "veto": False,
        "models": ["openai:b"],
        "calls": {"fewest": 1, "most": 1},
        "seats": [],
    }


def served(url):
    return LLMJudge("It is right.", model={"model": "openai:a", "base_url": url})


WARNINGS = {
    "six models": (lambda: panel(7), ["large_panel"]),
    "five models": (lambda: panel(5), []),
    "one model": (lambda: Jury([llm(), llm(), llm()]), ["one_model"]),
    "three servers": (lambda: Jury([served(f"http://127.0.0.1:{n}") for n in "123"]), []),
    "self-consistency": (lambda: Jury.repeat(llm(), 7), []),
    "a checklist": (lambda: Jury([llm(criteria=c) for c in "abcdef"], strategy=AllMustPass()), []),
    "one demand twice": (lambda: Jury([llm(), llm()], strategy="all_must_pass"), ["one_model"]),
    "a rubric": (lambda: averaged(*(llm(criteria=c, scale=(1, 5)) for c in "abcdef")), []),
    "one score twice": (lambda: averaged(llm(scale=(1, 5)), llm(scale=(1, 5))), ["one_model"]),
    "one demand in two juries": (
        lambda: Jury([Jury([llm()]), Jury([llm()])], strategy="all_must_pass"),
        ["one_model"],
    ),
    "a vote across criteria": (lambda: Jury([llm(criteria=c) for c in "abc"]), ["one_model"]),
    "four seats": (lambda: panel(4), ["even_majority"]),
    "four samples": (lambda: Jury.repeat(llm(), 4), ["even_majority"]),
    "weights that can tie": (lambda: panel(3, weights={"llm": 2}), ["even_majority"]),
    "weights that can't": (lambda: panel(4, weights={"llm": 2}), []),
    "a tie that was thought of": (lambda: panel(4, strategy=Majority(tie="abstain")), []),
    "vetoes leave no tie": (lambda: panel(2, veto=["llm", "llm-2"]), []),
    "a mean of booleans": (lambda: averaged(llm(), check()), ["averaged_booleans"]),
    "a mean with a score": (lambda: averaged(llm(scale=(1, 5)), check()), []),
    "a model first": (lambda: Cascade([llm(), check()]), ["costly_first"]),
    "a person first": (lambda: Cascade([HumanJudge(), check()]), ["costly_first"]),
    "a person last": (lambda: Cascade([check(), llm(), HumanJudge()]), []),
    "a fallback": (lambda: Cascade([Stage(llm(), stop_on="sure"), check()]), []),
    "a cheap acceptance": (lambda: Cascade([llm(), Stage(check(), stop_on="pass"), llm()]), []),
    "once for all samples": (lambda: Jury.repeat(panel(2), 3), ["even_majority"]),
}  # fmt: skip


@pytest.mark.parametrize(("make", "kinds"), WARNINGS.values(), ids=WARNINGS)
def test_warnings_without_false_alarms(make, kinds):
    assert [each["kind"] for each in plan_of(make())["warnings"]] == kinds
