"""The fewest model calls for a case, found by putting supposed votes to the jury's own rules.

A stage's cheapest run may not be the one that ends its cascade, so each judge is priced for
every way in which it can end.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from math import inf
from typing import Any

from jurygraph.core.judgment import Judgment, Status
from jurygraph.judges.base import Judge, call_range
from jurygraph.juries.cascade import Cascade
from jurygraph.juries.jury import Jury
from jurygraph.runtime.place import Place
from jurygraph.voting.rules import Rules
from jurygraph.voting.strategies import Custom

Prices = dict[tuple[Status, bool], int]
"""The fewest calls with which a judge reaches a status, sure of it or not."""
_Run = tuple[int, dict[str, Status]]

_VOTES = {status: Judgment(status=status) for status in ("pass", "fail", "abstain")}
_STATUSES: tuple[Status, ...] = ("pass", "fail", "abstain")
_EFFORT = 200_000
"""About how many ballots one jury's search may count. Weights make it a knapsack problem."""


class _TooHard(Exception):
    pass


def waves(jury: Jury, place: Place) -> bool:
    """Whether this jury, in this place, asks its seats in waves rather than all at once."""
    rules = jury._rules
    return not isinstance(rules, Rules) or (rules.early_stop and not place.reads_score)


def prices(judge: Judge, place: Place, seats: Mapping[str, Prices]) -> Prices:
    """A judge's prices, given its seats'."""
    if isinstance(judge, Cascade):
        return _cascade_prices(judge, seats)
    # A user's own strategy is never called here. It hears every seat, and may say anything.
    if isinstance(judge, Jury) and not isinstance(getattr(judge._rules, "strategy", None), Custom):
        return _jury_prices(judge, place, seats)
    calls = call_range(judge)[0] + sum(min(each.values()) for each in seats.values())
    found: Prices = {(status, status != "abstain"): calls for status in _STATUSES}
    return found | ({("pass", False): calls, ("fail", False): calls} if seats else {})


def _offer(table: dict[Any, int], key: Any, calls: int) -> None:
    table[key] = min(calls, table.get(key, calls))


def _cascade_prices(cascade: Cascade, stages: Mapping[str, Prices]) -> Prices:
    found: Prices = {}
    spent, last = 0, list(stages)[-1]
    for stage, table in stages.items():
        onward = []
        for (status, sure), calls in table.items():
            stops = {"fail": status != "pass", "pass": status == "pass", "sure": sure}
            if stage == last or stops[cascade._stop_on[stage]]:
                _offer(found, (status, sure), spent + calls)
            else:
                onward.append(calls)
        if not onward:
            break
        spent += min(onward)
    return found


def _jury_prices(jury: Jury, place: Place, seats: Mapping[str, Prices]) -> Prices:
    costs: dict[str, dict[Status, int]] = {seat: {} for seat in seats}
    for seat, table in seats.items():
        for (status, _), calls in table.items():
            _offer(costs[seat], status, calls)
    effort = _EFFORT if isinstance(jury._rules, Rules) else inf  # a policy has 12 judges at most
    try:
        return _Search(jury, costs, waves(jury, place), place.reads_sure, effort).prices()
    except _TooHard:
        return _floor(jury, place, [min(each.values()) for each in costs.values()])


def _floor(jury: Jury, place: Place, lowest: list[int]) -> Prices:
    """A lower bound: the seats agree, each at its lowest price."""
    seats = list(jury.seats)

    def settled(status: Status, size: int) -> bool:
        votes = dict.fromkeys(seats[:size], _VOTES[status])
        return waves(jury, place) and not jury._rules.next_seats(votes)

    found: Prices = {("pass", True): sum(lowest), ("fail", True): sum(lowest)}
    for status in _STATUSES[:2]:
        size = bisect_left(range(len(seats)), True, key=partial(settled, status))
        found[status, False] = sum(lowest[:size])
    first = jury._rules.next_seats({}, until_doubt=place.reads_sure)
    found["abstain", False] = sum(lowest[: len(first) if waves(jury, place) else None])
    return found


class _Search:
    """Tries the runs in which a seat strays from the wanted status only to save calls.

    Agreement settles a vote soonest, so no other run is cheaper, except that one dissent is what
    makes a jury unsure. A policy follows no such rule, so all its passes and fails are tried.
    """

    def __init__(
        self,
        jury: Jury,
        costs: Mapping[str, Mapping[Status, int]],
        in_waves: bool,
        doubts: bool,
        effort: float,
    ) -> None:
        self.jury, self.rules, self.costs = jury, jury._rules, costs
        self.in_waves, self.doubts, self.effort = in_waves, doubts, effort

    def prices(self) -> Prices:
        found: Prices = {}
        for wanted in _STATUSES if isinstance(self.rules, Rules) else _STATUSES[:1]:
            runs: list[_Run] = [(0, {})]
            while runs:
                longer: list[_Run] = []
                for calls, statuses in runs:
                    votes = {seat: _VOTES[status] for seat, status in statuses.items()}
                    if wave := self.wave(votes):
                        longer += self.ask(wave, (calls, statuses), wanted)
                    else:
                        verdict = self.rules.verdict("", votes)
                        _offer(found, (verdict.status, self.jury.is_sure(verdict)), calls)
                runs = self.distinct(longer)
        return found

    def wave(self, votes: Mapping[str, Judgment]) -> list[str]:
        if not self.in_waves:
            return [seat for seat in self.costs if seat not in votes]
        self.spend(30 * len(self.costs))
        return self.rules.next_seats(votes, until_doubt=self.doubts)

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
                or (status != "abstain" and not isinstance(self.rules, Rules))
                or (self.doubts and set(statuses.values()) <= {wanted})
            )
        return runs

    def distinct(self, runs: Iterable[_Run]) -> list[_Run]:
        """The cheapest of each group of runs that the rules can't tell apart."""
        best: dict[Any, _Run] = {}
        for calls, statuses in runs:
            self.spend(len(statuses))
            ballots = Counter((self.standing(seat), status) for seat, status in statuses.items())
            key = frozenset(ballots.items())
            if key not in best or calls < best[key][0]:
                best[key] = calls, statuses
        return list(best.values())

    def standing(self, seat: str) -> Any:
        if not isinstance(self.rules, Rules):
            return seat
        return self.rules.weights[seat], seat in self.rules.veto

    def spend(self, effort: int) -> None:
        self.effort -= effort
        if self.effort < 0:
            raise _TooHard
