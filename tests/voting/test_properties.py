"""Seeded random juries, against a brute-force count that shares no code with the package."""

import asyncio
import random
import statistics
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

import pytest

from jurygraph import Cascade, Judgment, Jury, Stage
from jurygraph.voting.rules import Rules
from jurygraph.voting.strategies import as_strategy
from tests.votes import CASE, STATUS, Fixed, run

STRATEGIES = ["majority", "all_must_pass", "consensus", "weighted_average", "median", "at_least"]


class Vote(NamedTuple):
    letter: str
    score: Fraction | None = None
    sure: bool = False


def count(rules, votes):
    """The letter and score for P, F and A votes."""
    strategy, kind = rules["strategy"], rules["strategy"]["type"]
    vetoes = [votes[seat].letter for seat in rules["veto"] if seat in votes]
    cast = {seat: vote for seat, vote in votes.items() if vote.letter != "A"}
    if "F" in vetoes:
        return "F", Fraction(0)
    if not cast:
        return "A", None
    weight = {seat: Fraction(str(rules["weights"].get(seat, 1))) for seat in cast}
    score = {s: Fraction(v.letter == "P") if v.score is None else v.score for s, v in cast.items()}
    passes = [seat for seat in cast if cast[seat].letter == "P"]
    result = Fraction(sum(weight[seat] for seat in passes)) / sum(weight.values())
    abstained, objection = len(votes) - len(cast), len(passes) < len(cast)
    if kind == "majority":
        tie = strategy["tie"][0].upper()
        letter = "P" if result > 0.5 else "F" if result < 0.5 else tie
    elif kind == "all_must_pass":
        letter, result = "F" if objection else "A" if abstained else "P", min(score.values())
    elif kind == "consensus":
        letter = "P" if not objection else strategy["split"][0].upper() if passes else "F"
    elif kind == "at_least":
        k = strategy["k"]
        letter = "P" if len(passes) >= k else "A" if len(passes) + abstained >= k else "F"
    else:
        mean = sum(score[seat] * weight[seat] for seat in cast) / sum(weight.values())
        result = statistics.median(score.values()) if kind == "median" else mean
        letter = "P" if result >= Fraction(str(strategy["threshold"])) else "F"
    exempt = kind in ("all_must_pass", "at_least") or (kind == "consensus" and objection)
    if not exempt and len(cast) < (rules["quorum"] or len(votes) // 2 + 1):
        letter = "A"
    return "A" if letter == "P" and "A" in vetoes else letter, result


def decide(rules, votes):
    errors = [seat for seat, vote in votes.items() if vote.letter == "E"]
    counted = "PF" if rules["on_error"] == "unknown" else rules["on_error"][0].upper()
    ways = [
        dict(zip(errors, map(Vote, way), strict=True))
        for way in product(counted, repeat=len(errors))
    ]
    letters = {count(rules, votes | way)[0] for way in ways}
    known = (
        {s: v for s, v in votes.items() if s not in errors} if counted == "PF" else votes | ways[0]
    )
    letter = letters.pop() if len(letters) == 1 else "E"
    sure = letter in "PF" and {vote.letter for vote in votes.values()} in ({"P"}, {"F"})
    score = count(rules, known)[1]
    if len(votes) == 1 and not (letter == "F" and rules["veto"]):  # a lone judge keeps its own
        score = next((vote.score for vote in votes.values() if vote.score is not None), score)
    return Vote(letter, score, sure)


def expected(tree):
    if isinstance(tree, Vote):
        return tree
    rules, members = tree
    if isinstance(rules, dict):
        return decide(rules, {seat: expected(member) for seat, member in members.items()})
    for stop_on, vote in zip(rules, map(expected, members.values()), strict=True):
        if {"fail": vote.letter != "P", "pass": vote.letter == "P", "sure": vote.sure}[stop_on]:
            break
    return vote


def random_vote(rng):
    letter = rng.choice("PPPPFFFAE")
    score = rng.choice([None, Fraction(rng.randint(0, 10), 10)]) if letter in "PF" else None
    return Vote(letter, score, letter in "PF")


def random_rules(rng, names, kind):
    options = {
        "majority": {"tie": rng.choice(["fail", "pass", "abstain"])},
        "all_must_pass": {},
        "consensus": {"split": rng.choice(["fail", "abstain"])},
        "at_least": {"k": rng.randint(1, len(names))},
    }.get(kind, {"threshold": rng.choice([0.3, 0.5, 0.7, 1])})
    weighted = names if kind in ("majority", "weighted_average") and rng.random() < 0.6 else []
    has_quorum = kind not in ("all_must_pass", "at_least") and rng.random() < 0.4
    return {
        "strategy": {"type": kind, **options},
        "weights": {seat: rng.choice([0.1, 0.2, 0.3, 1, 2, 5]) for seat in weighted},
        "quorum": rng.randint(1, len(names)) if has_quorum else None,
        "veto": [seat for seat in names if rng.random() < 0.12],
        "on_error": rng.choice(["unknown"] * 3 + ["fail", "abstain", "pass"]),
    }


def random_tree(rng, depth):
    if depth == 0:
        return random_vote(rng)
    names = "abc"[: rng.randint(2, 3)]
    members = {seat: random_tree(rng, rng.choice([0, depth - 1])) for seat in names}
    if rng.random() < 0.3:
        return [rng.choice(["fail", "pass", "sure", "sure"]) for _ in names], members
    return random_rules(rng, names, rng.choice(STRATEGIES)), members


def build(tree, rng, early_stop=True):
    """The tree as juries that stop early, with their seats in any order."""
    if isinstance(tree, Vote):
        judge = Late(tree.letter, None if tree.score is None else float(tree.score))
        judge.delay = rng.choice([0, 0.002, 0.01, 0.03]) if early_stop == "race" else 0
        return judge
    rules, members = tree
    judges = [(seat, build(member, rng, early_stop)) for seat, member in members.items()]
    if isinstance(rules, dict):
        return Jury(dict(rng.sample(judges, len(judges))), early_stop=early_stop, **rules)
    stages = zip(judges, rules, strict=True)
    return Cascade({seat: Stage(judge, stop_on=stop_on) for (seat, judge), stop_on in stages})


@pytest.mark.parametrize("kind", STRATEGIES)
def test_neither_seat_order_nor_early_stop_changes_the_status(kind):
    rng, skipped = random.Random(kind), 0
    for _ in range(300):
        names = list("abcdef"[: rng.randint(1, 6)])
        rules, votes = random_rules(rng, names, kind), {seat: random_vote(rng) for seat in names}
        cast = {
            seat: Judgment(judge=seat, status=STATUS[letter], score=score and float(score))
            for seat, (letter, score, _) in votes.items()
        }
        options = rules | {"strategy": as_strategy(rules["strategy"]), "early_stop": True}
        right, full = decide(rules, votes), Rules(names, **options).at_the_top().verdict("", cast)
        assert full.status == STATUS[right.letter], (rules, votes)
        if right.letter in "PF" and right.score is not None:
            assert full.score == pytest.approx(right.score), (rules, votes)

        shuffled = Rules(rng.sample(names, len(names)), **options).at_the_top()
        ordered = {"individual"}
        assert shuffled.verdict("", cast).model_dump(exclude=ordered) == full.model_dump(
            exclude=ordered
        )
        asked = {}
        while wave := shuffled.next_seats(asked):
            asked |= {seat: cast[seat] for seat in wave}
        assert shuffled.verdict("", asked).status == full.status, (rules, votes)
        skipped += len(names) - len(asked)
    assert skipped > 50


def test_early_stop_gives_the_full_votes_status_at_every_level():
    rng, skipped = random.Random(0), 0
    for _ in range(80):
        tree = random_tree(rng, 3)
        for path, judgment in build(tree, rng).vote(CASE).walk():
            member = tree
            for seat in path:
                member = member[1][seat]
            assert judgment.status == STATUS[expected(member).letter], (path, tree)
            skipped += len(getattr(judgment, "skipped", ()))
    assert skipped > 40


@pytest.mark.parametrize("kind", STRATEGIES)
def test_a_race_gives_the_full_votes_status_in_every_order_of_arrival(kind):
    """Also when more votes get in between the one that settles it and the cancellation."""
    rng, skipped = random.Random(kind), 0
    for _ in range(60):
        names = list("abcde"[: rng.randint(1, 5)])
        rules, votes = random_rules(rng, names, kind), {seat: random_vote(rng) for seat in names}
        options = rules | {"strategy": as_strategy(rules["strategy"]), "early_stop": "race"}
        race, right = Rules(names, **options), STATUS[decide(rules, votes).letter]
        assert race.next_seats({}) == names
        for size in range(1, len(names) + 1):
            for arrived in combinations(names, size):
                cast = {seat: as_judgment(seat, votes[seat]) for seat in arrived}
                if not race.next_seats(cast):
                    assert race.verdict("", cast).status == right, (rules, votes, arrived)
                    skipped += size < len(names)
    assert skipped > 20


def as_judgment(seat, vote):
    return Judgment(judge=seat, status=STATUS[vote.letter], score=vote.score and float(vote.score))


class Late(Fixed):
    async def assess(self, case):
        await asyncio.sleep(self.delay)
        return await super().assess(case)


def test_a_race_gives_the_full_votes_status_at_every_level(way):
    rng, skipped = random.Random(way), 0
    for _ in range(60):
        tree = random_tree(rng, 3)
        for path, judgment in run(way, build(tree, rng, "race"), "vote", CASE).walk():
            member = tree
            for seat in path:
                member = member[1][seat]
            assert judgment.status == STATUS[expected(member).letter], (path, tree)
            skipped += len(getattr(judgment, "skipped", ())) * bool(getattr(judgment, "weights", 0))
    assert skipped > 5
