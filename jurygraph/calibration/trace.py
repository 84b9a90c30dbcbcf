"""A policy's course through many cases at once, to try one stopping rule after another."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jurygraph.calibration.table import Flags, Floats, Indices, Table, alike_rows
from jurygraph.voting.evidence import Evidence, Heard
from jurygraph.voting.policy import Bars, FittedPolicy


class Replayed(NamedTuple):
    """For each case: where the policy stopped, and whether it passed or failed it there."""

    log_odds: Floats
    quorate: Flags
    decided: Flags
    wrong: Flags
    asked: Indices
    cost: Floats
    labels: Floats

    @property
    def right(self) -> Flags:
        return self.decided & ~self.wrong

    @property
    def log_loss(self) -> float:
        """How much the labels surprised it, in all. A case that it didn't weigh is an even bet."""
        odds = np.where(self.quorate & np.isfinite(self.log_odds), self.log_odds, 0)
        return float(np.logaddexp(0, odds).sum() - odds @ self.labels)


def joined(parts: Sequence[Replayed]) -> Replayed:
    return Replayed(*map(np.concatenate, zip(*parts, strict=True)))


class Trace:
    """Every case's standing after every judge. `stop` is the array twin of `Policy`'s own loop."""

    def __init__(self, policy: FittedPolicy, table: Table, *, strict: bool = False) -> None:
        """A `strict` policy, as any with a certificate is, abstains outside its slices."""
        members = policy.judges
        self.evidence, self.labels = Evidence(members, policy.bias), table.labels
        columns = [table.names.index(member.name) for member in members]
        by_score = np.array([member.reads == "score" for member in members], dtype=bool)
        values = np.where(by_score, table.scores[:, columns], table.votes[:, columns])
        intercepts = np.array([policy.intercepts.get(name, 0.0) for name in table.slices.tolist()])
        self._follow(values, table.erred[:, columns], intercepts)
        gates = [table.names.index(seat) for seat in table.required]
        passed = table.votes[:, gates] == 1
        reached = np.cumsum(~passed, axis=1) - ~passed == 0
        self._weighed = passed.all(axis=1)
        if strict and policy.by:
            self._weighed &= np.isin(table.slices, list(policy.intercepts))
        self._vetoed = (reached & (table.votes[:, gates] == 0)).any(axis=1)
        # A member is asked only once the requirements are met, and not again if it is one of them.
        further = np.outer(self._weighed, ~np.isin(columns, gates))

        def total(each: Floats) -> Floats:
            at_gates = (each[:, gates] * reached).sum(axis=1, keepdims=True)
            running: Floats = at_gates + (each[:, columns] * further).cumsum(axis=1)
            return running

        self._asked = total(np.ones_like(table.costs)).astype(np.intp)
        self._spent = total(table.costs)
        self._margins: dict[float, Floats] = {}

    def _follow(self, values: Floats, erred: Flags, intercepts: Floats) -> None:
        """Cases that the same judges answered take one course, so their votes go in as arrays."""
        self._places: dict[tuple[int, Heard], int] = {}
        self._log_odds, self._quorate = np.zeros(values.shape), np.zeros(values.shape, bool)
        self._place = np.zeros(values.shape, np.intp)
        for group in alike_rows(np.column_stack([np.isnan(values), erred])):
            rows = np.array(group)
            votes: list[Any] = [
                "error" if failed else "abstain" if math.isnan(column[0]) else column
                for column, failed in zip(values[rows].T, erred[rows[0]], strict=True)
            ]
            added: Any = intercepts[rows]
            for asked, heard, log_odds, quorate in self.evidence.standings(votes, added):
                at = rows, asked - 1
                self._log_odds[at], self._quorate[at] = log_odds, quorate
                self._place[at] = self._places.setdefault((asked, heard), len(self._places))

    def stop(self, min_gain: float, bars: Bars = (0.0, 0.0)) -> Replayed:
        """The outcomes of a policy that decides outside these log-odds."""
        if not self._log_odds.size:
            zero = np.zeros(len(self.labels))
            never = zero > 0
            return Replayed(zero, never, never, never, zero.astype(np.intp), zero, self.labels)
        if min_gain not in self._margins:
            margins = [self.evidence.margin(*place, min_gain) for place in self._places]
            self._margins[min_gain] = np.array(margins)[self._place]
        low, high = bars
        distance = np.minimum(np.abs(self._log_odds - low), np.abs(self._log_odds - high))
        done = self._quorate & (distance >= self._margins[min_gain])
        done[:, -1] = True
        end = np.arange(len(done)), done.argmax(axis=1)
        log_odds = np.where(self._vetoed, -np.inf, self._log_odds[end])
        quorate = self._vetoed | (self._weighed & self._quorate[end])
        decided = quorate & ((log_odds <= low) | (log_odds >= high))
        wrong = decided & ((log_odds > 0) != self.labels)
        asked, spent = self._asked[end], self._spent[end]
        return Replayed(log_odds, quorate, decided, wrong, asked, spent, self.labels)
