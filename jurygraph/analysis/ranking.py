"""Several runs in order, with those that can't be told apart."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any

from jurygraph.analysis.comparison import Change, Side, slices_of
from jurygraph.analysis.paired import SIGNIFICANCE, Tries, holm
from jurygraph.analysis.pairing import tries
from jurygraph.core.display import Displayed
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json


def _tries(side: Side, key: Hashable) -> Tries:
    return tries(row.status for row in side.cases.get(key, ()))


def _pass_rate(side: Side, keys: Sequence[Hashable]) -> float:
    return float(sum(_tries(side, key).share for key in keys) / len(keys))


class Ranked(Displayed):
    """All of `Ranking` but its files."""

    def __init__(self, sides: Sequence[Side], paired_by: str) -> None:
        def is_judged_in_all(key: Hashable) -> bool:
            return all(_tries(side, key).judged for side in sides)

        keys = list(filter(is_judged_in_all, sides[0].cases))
        if not keys:
            raise InputError("No case was judged in all the runs. Finish them, and compare again.")
        self.paired_by, self.cases, self._keys = paired_by, len(keys), keys
        everywhere = {key: rows[0].id for side in sides for key, rows in side.cases.items()}
        self.left_out = [name for key, name in everywhere.items() if not is_judged_in_all(key)]
        rates = {side.name: _pass_rate(side, keys) for side in sides}
        self.sides = sorted(sides, key=lambda side: -rates[side.name])
        self.order = [side.name for side in self.sides]
        self.pass_rates = {name: rates[name] for name in self.order}
        self.changes = {
            (better.name, worse.name): Change(worse, better, paired_by, keys)
            for better, worse in combinations(self.sides, 2)
        }
        adjusted = holm([change.p_value or 0.0 for change in self.changes.values()])
        self.p_values = dict(zip(self.changes, adjusted, strict=True))
        self.ties: dict[str, list[str]] = {name: [] for name in self.order}
        for (better, worse), p_value in self.p_values.items():
            if p_value >= SIGNIFICANCE:
                self.ties[better].append(worse)
                self.ties[worse].append(better)

    def by(self, column: str) -> dict[Any, dict[str, float]]:
        """Each run's pass rate for each value of a column, as the best run has it."""
        return {
            value: {side.name: _pass_rate(side, keys) for side in self.sides}
            for value, keys in slices_of(column, self.sides, self._keys).items()
        }

    def __repr__(self) -> str:
        rates = ", ".join(f"{name} {rate:.1%}" for name, rate in self.pass_rates.items())
        return f"<Ranking: {rates}>"

    def summary(self) -> Json:
        """The figures as plain JSON."""
        return {
            "paired_by": self.paired_by,
            "cases": self.cases,
            "left_out": self.left_out,
            "order": self.order,
            "pass_rates": self.pass_rates,
            "ties": self.ties,
            "pairs": [
                {
                    "better": better,
                    "worse": worse,
                    "difference": change.difference,
                    "interval": change.interval,
                    "p_value": self.p_values[better, worse],
                    "juries_differ": change.juries_differ,
                    "changed_cases": change.changed_cases,
                    "people": change.people and change.people.summary(),
                }
                for (better, worse), change in self.changes.items()
            ],
            "runs": [side.summary() for side in self.sides],
        }
