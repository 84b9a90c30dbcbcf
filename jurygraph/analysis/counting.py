"""The fewest model calls for a case, found by putting supposed votes to the jury's own rules.

A stage's cheapest run may not be the one that ends its cascade, so each judge is priced for
every way in which it can end.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from math import inf
from typing import TypeVar

from jurygraph.core.judgment import Status
from jurygraph.voting.procedure import Needs, Procedure, Votes
from jurygraph.voting.rules import SUPPOSED
from jurygraph.voting.stages import Stages

Prices = dict[tuple[Status, bool], int]
"""The fewest calls with which a judge reaches a status, sure of it or not."""
_Run = tuple[int, dict[str, Status]]
_Key = TypeVar("_Key")

_STATUSES: tuple[Status, ...] = ("pass", "fail", "abstain")
_EFFORT = 200_000
"""About how many ballots one jury's search may count. Weights make it a knapsack problem."""


class _TooHard(Exception):
    pass


def prices(
    own_calls: int, procedure: Procedure | None, needs: Needs, seats: Mapping[str, Prices]
) -> Prices:
    """A judge's prices, given its seats'."""
    if isinstance(procedure, Stages):
        return _cascade_prices(procedure, needs, seats)
    if procedure and not procedure.runs_user_code:
        return _jury_prices(procedure, needs, seats)
    # A user's own code is never called here. It hears every seat, and may say anything.
    calls = own_calls + sum(min(each.values()) for each in seats.values())
    found: Prices = {("pass", True): calls, ("fail", True): calls, ("abstain", False): calls}
    if seats:
        found |= {("pass", False): calls, ("fail", False): calls}
    return found


def _offer(table: dict[_Key, int], key: _Key, calls: int) -> None:
    table[key] = min(calls, table.get(key, calls))


def _cascade_prices(procedure: Stages, needs: Needs, stages: Mapping[str, Prices]) -> Prices:
    found: Prices = {}
    spent = 0
    for stage, table in stages.items():
        onward = []
        for (status, sure), calls in table.items():
            if procedure.stops(stage, status, sure=sure, needs=needs):
                _offer(found, (status, sure), spent + calls)
            else:
                onward.append(calls)
        if not onward:
            break
        spent += min(onward)
    return found


def _jury_prices(procedure: Procedure, needs: Needs, seats: Mapping[str, Prices]) -> Prices:
    costs: dict[str, dict[Status, int]] = {seat: {} for seat in seats}
    for seat, table in seats.items():
        for (status, _), calls in table.items():
            _offer(costs[seat], status, calls)
    try:
        found: Prices = {}
        for variant in procedure.variants():
            for outcome, calls in _Search(variant, needs, costs).prices().items():
                _offer(found, outcome, calls)
        return found
    except _TooHard:
        return _floor(procedure, needs, [min(each.values()) for each in costs.values()])


def _floor(procedure: Procedure, needs: Needs, lowest: list[int]) -> Prices:
    """A lower bound: the seats agree, each at its lowest price."""

    def settled(status: Status, size: int) -> bool:
        if procedure.races(needs):  # a call that is cancelled was still made
            return False
        votes = dict.fromkeys(procedure.seats[:size], SUPPOSED[status])
        return not procedure.next_seats(votes, needs._replace(sure=False))

    found: Prices = {("pass", True): sum(lowest), ("fail", True): sum(lowest)}
    for status in _STATUSES[:2]:
        size = bisect_left(range(len(lowest)), True, key=partial(settled, status))
        found[status, False] = sum(lowest[:size])
    first_wave = procedure.next_seats({}, needs)
    found["abstain", False] = sum(lowest[: len(first_wave)])
    return found


class _Search:
    """Tries the runs in which a seat strays from the wanted status only to save calls.

    Agreement settles a vote soonest, so no other run is cheaper, except that one dissent is what
    makes a jury unsure. A policy follows no such rule, so all its passes and fails are tried.
    """

    def __init__(
        self, procedure: Procedure, needs: Needs, costs: Mapping[str, Mapping[Status, int]]
    ) -> None:
        self.procedure, self.needs, self.costs = procedure, needs, costs
        # The lower bound holds only for monotone rules, and a policy has 12 judges at most.
        self.effort = _EFFORT if procedure.is_monotone else inf

    def prices(self) -> Prices:
        found: Prices = {}
        for wanted in _STATUSES if self.procedure.is_monotone else _STATUSES[:1]:
            runs: list[_Run] = [(0, {})]
            while runs:
                longer: list[_Run] = []
                for calls, statuses in runs:
                    votes = {seat: SUPPOSED[status] for seat, status in statuses.items()}
                    if wave := self.wave(votes):
                        longer += self.ask(wave, (calls, statuses), wanted)
                    else:
                        verdict = self.procedure.verdict("", votes)
                        _offer(found, (verdict.status, self.procedure.is_sure(verdict)), calls)
                runs = self.distinct(longer)
        return found

    def wave(self, votes: Votes) -> list[str]:
        if not self.procedure.asks_at_once(self.needs):
            self.spend(30 * len(self.costs))
        return self.procedure.next_seats(votes, self.needs)

    def ask(self, wave: list[str], run: _Run, wanted: Status) -> list[_Run]:
        runs = [run]
        for seat in wave:
            cost = self.costs[seat]
            runs = self.distinct(
                (calls + price, statuses | {seat: status})
                for calls, statuses in runs
                for status, price in cost.items()
                if status == wanted
                or price < cost.get(wanted, price + 1)
                or (status != "abstain" and not self.procedure.is_monotone)
                or (self.needs.sure and set(statuses.values()) <= {wanted})
            )
        return runs

    def distinct(self, runs: Iterable[_Run]) -> list[_Run]:
        """The cheapest of each group of runs that the rules can't tell apart."""
        standing = self.procedure.standing
        best: dict[Hashable, _Run] = {}
        for calls, statuses in runs:
            self.spend(len(statuses))
            ballots = Counter((standing(seat), status) for seat, status in statuses.items())
            key = frozenset(ballots.items())
            if key not in best or calls < best[key][0]:
                best[key] = calls, statuses
        return list(best.values())

    def spend(self, effort: int) -> None:
        self.effort -= effort
        if self.effort < 0:
            raise _TooHard
