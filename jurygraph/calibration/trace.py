"""A policy's course through many cases at once, to try one stopping rule after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jurygraph.calibration.table import Flags, Floats, Indices, Table
from jurygraph.voting.evidence import Evidence, Heard, Member, Said


class Replayed(NamedTuple):
    """For each case: where the policy stopped, and whether it passed or failed it there."""

    log_odds: Floats
    quorate: Flags
    decided: Flags
    wrong: Flags
    asked: Indices
    cost: Floats
    labels: Floats


class Trace:
    """Every case's standing after every judge. `stop` is the array twin of `Policy`'s own loop."""

    def __init__(self, members: Sequence[Member], bias: float, table: Table) -> None:
        self.evidence, self.labels = Evidence(members, bias), table.labels
        columns = [table.names.index(member.name) for member in members]
        by_score = np.array([member.reads == "score" for member in members], dtype=bool)
        values = np.where(by_score, table.scores[:, columns], table.votes[:, columns])
        said = values.astype(object)
        said[np.isnan(values)] = "abstain"
        said[table.erred[:, columns]] = "error"
        votes: list[list[Said]] = said.tolist()
        self._places: dict[tuple[int, Heard], int] = {}
        steps = np.array(
            [
                (log_odds, quorate, self._places.setdefault((asked, heard), len(self._places)))
                for row in votes
                for asked, heard, log_odds, quorate in self.evidence.standings(row)
            ]
        ).reshape(len(table), len(members), 3)
        self._log_odds, self._quorate = steps[..., 0], steps[..., 1] > 0
        self._place = steps[..., 2].astype(np.intp)
        gates = [table.names.index(seat) for seat in table.required]
        passed = table.votes[:, gates] == 1
        reached = np.cumsum(~passed, axis=1) - ~passed == 0
        self._met = passed.all(axis=1)
        self._vetoed = (reached & (table.votes[:, gates] == 0)).any(axis=1)
        # A member is asked only once the requirements are met, and not again if it is one of them.
        further = np.outer(self._met, ~np.isin(columns, gates))

        def total(each: Floats) -> Floats:
            at_gates = (each[:, gates] * reached).sum(axis=1, keepdims=True)
            running: Floats = at_gates + (each[:, columns] * further).cumsum(axis=1)
            return running

        self._asked = total(np.ones_like(table.costs)).astype(np.intp)
        self._spent = total(table.costs)
        self._margins: dict[float, Floats] = {}

    def stop(self, min_gain: float, bar: float = 0.0) -> Replayed:
        """The outcomes of a policy that decides once the log-odds are `bar` away from even."""
        if not self._log_odds.size:
            zero = np.zeros(len(self.labels))
            never = zero > 0
            return Replayed(zero, never, never, never, zero.astype(np.intp), zero, self.labels)
        if min_gain not in self._margins:
            margins = [self.evidence.margin(*place, min_gain) for place in self._places]
            self._margins[min_gain] = np.array(margins)[self._place]
        done = self._quorate & (np.abs(np.abs(self._log_odds) - bar) >= self._margins[min_gain])
        done[:, -1] = True
        end = np.arange(len(done)), done.argmax(axis=1)
        log_odds = np.where(self._vetoed, -np.inf, self._log_odds[end])
        quorate = self._vetoed | (self._met & self._quorate[end])
        decided = quorate & (np.abs(log_odds) >= bar)
        wrong = decided & ((log_odds > 0) != self.labels)
        asked, spent = self._asked[end], self._spent[end]
        return Replayed(log_odds, quorate, decided, wrong, asked, spent, self.labels)
