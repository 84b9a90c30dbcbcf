"""Two runs set against each other, and several ranked."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from jurygraph.analysis.figures import reaches
from jurygraph.analysis.gates import Gate
from jurygraph.analysis.paired import SIGNIFICANCE, Difference, holm, points
from jurygraph.analysis.pairing import Cases, Row, pair, rows_of, tries
from jurygraph.analysis.rates import check_rate
from jurygraph.analysis.results import JudgedCases
from jurygraph.analysis.slices import in_order
from jurygraph.core.display import Displayed
from jurygraph.core.errors import InputError
from jurygraph.core.identity import same_fingerprint
from jurygraph.core.values import Json

Pair = tuple[list[Row], list[Row]]
"""One case's trials in the old run and in the new."""


class Side(NamedTuple):
    """One of the runs that are compared."""

    name: str
    results: JudgedCases
    cases: Cases

    def summary(self) -> Json:
        return {"name": self.name, **self.results.summary()}


def sides_of(names: Sequence[str], runs: Sequence[JudgedCases]) -> tuple[list[Side], str]:
    """The runs, and what their cases were paired by."""
    paired_by, cases = pair(names, [rows_of(results) for results in runs])
    return [Side(*each) for each in zip(names, runs, cases, strict=True)], paired_by


def _judged(pairs: Iterable[Pair], of: Callable[[Row], str | None]) -> Iterator[Any]:
    return ((new[0].id, tries(map(of, old)), tries(map(of, new))) for old, new in pairs)


def _status(row: Row) -> str:
    return row.status


class Change(Difference, Displayed):
    """All of `Comparison` but its files. `keys` limits it to some of the common cases."""

    def __init__(
        self, old: Side, new: Side, paired_by: str, keys: Iterable[Hashable] | None = None
    ) -> None:
        self.old, self.new, self.paired_by = old, new, paired_by
        self.gates: list[Gate] = []
        """Those that the command line set."""
        common = (key for key in new.cases if key in old.cases) if keys is None else keys
        self.pairs: list[Pair] = [(old.cases[key], new.cases[key]) for key in common]
        super().__init__(_judged(self.pairs, _status))
        self.only_old = [rows[0].id for key, rows in old.cases.items() if key not in new.cases]
        self.only_new = [rows[0].id for key, rows in new.cases.items() if key not in old.cases]
        self.unjudged = [rows[0].id for before, rows in self.pairs if lacks_ruling(before + rows)]
        self.changed_cases = [rows[0].id for before, rows in self.pairs if _differ(before, rows)]

    @cached_property
    def judges(self) -> dict[str, Difference]:
        """For each seat of both juries, on the cases that it passed or failed in both runs."""
        return {
            seat: Difference(_judged(self.pairs, _vote_of(seat)))
            for seat in self.new.results.judges
            if seat in self.old.results.judges
        }

    @cached_property
    def people(self) -> Difference | None:
        """The same by the labels, where both runs have one for the same input."""
        same = (pair for pair in self.pairs if not _differ(*pair))
        found = Difference(_judged(same, lambda row: row.label))
        return found if found.cases else None

    def by(self, column: str) -> dict[Any, Difference]:
        """The difference for each value of a column, as the new run has it, or else the old."""
        try:
            values, side = self.new.results.slice_values(column), 1
        except InputError as error:
            try:
                values, side = self.old.results.slice_values(column), 0
            except InputError:
                raise error from None
        slices = defaultdict(list)
        for each in self.pairs:
            slices[values[each[side][0].at]].append(each)
        return {value: Difference(_judged(slices[value], _status)) for value in in_order(slices)}

    @cached_property
    def changed_judges(self) -> list[str]:
        """The seats that were added, removed or changed."""
        if self._is_same_jury:
            return []
        old, new = _fingerprints(self.old.results), _fingerprints(self.new.results)
        return [
            seat
            for seat in (old | new if old and new else ())
            if not (seat in old and seat in new and _is_same(old[seat], new[seat]))
        ]

    @property
    def juries_differ(self) -> bool:
        return self._is_same_jury is False or bool(self.changed_judges)

    @property
    def _is_same_jury(self) -> bool | None:
        """None where a file has only the seats' fingerprints to go by, as those of 0.1.0 have."""
        old, new = self.old.results.jury_record, self.new.results.jury_record
        if not (old and new):
            return None
        return old.fingerprint == new.fingerprint or old.meaning == new.meaning

    def drop(self) -> tuple[Fraction, Fraction]:
        """The least and the most by which the pass rate may have fallen, over all the old cases.

        A trial without a pass or a fail, and a case that the new run lacks, could have been either.
        """
        least = most = Fraction()
        for key, before in self.old.cases.items():
            (old_low, old_high), (new_low, new_high) = map(
                _range, (before, self.new.cases.get(key))
            )
            least, most = least + old_low - new_high, most + old_high - new_low
        return least / len(self.old.cases), most / len(self.old.cases)

    def meets(self, max_drop: float) -> bool | None:
        """Whether the pass rate fell by at most this much.

        None if unjudged or missing cases could tip it either way, and in place of True if the
        juries differ: a kinder jury would hide a drop.
        """
        check_drop(max_drop)
        least, most = self.drop()
        is_met = reaches(-Fraction(str(max_drop)), -most, -least)
        return None if is_met and self.juries_differ else is_met

    def gate(self, max_drop: float) -> Gate:
        least, most = (points(-float(each)) for each in self.drop())
        change = least if least == most else f"{most} to {least}"
        facts = f"{change} points against {self.old.name}; it may fall by {max_drop * 100:g}"
        doubt = "unjudged cases, or the baseline's that this run lacks, could tip it"
        if self.juries_differ:
            doubt = "the juries differ; make the baseline again with this one"
        return Gate(self.meets(max_drop), facts, doubt)

    def summary(self) -> Json:
        """The figures as plain JSON."""
        names = "paired_by unjudged only_old only_new changed_cases juries_differ changed_judges"
        return {
            **super().summary(),
            **{name: getattr(self, name) for name in names.split()},
            "people": self.people and self.people.summary(),
            "judges": {seat: each.summary() for seat, each in self.judges.items()},
            "old": self.old.summary(),
            "new": self.new.summary(),
        }


def check_drop(max_drop: float) -> None:
    check_rate(max_drop, "The allowed drop", "0.02 for 2 points")


def lacks_ruling(rows: list[Row]) -> bool:
    return any(row.status not in ("pass", "fail") for row in rows)


def _range(rows: list[Row] | None) -> tuple[Fraction | int, Fraction | int]:
    if rows is None:
        return 0, 1
    passed, judged = tries(map(_status, rows))
    return Fraction(passed, len(rows)), 1 - Fraction(judged - passed, len(rows))


def _vote_of(seat: str) -> Callable[[Row], str | None]:
    return lambda row: dict(row.votes).get(seat)


def _differ(before: list[Row], after: list[Row]) -> bool:
    """Not in the context, which is often what the app retrieved."""
    old, new = before[0], after[0]
    is_known = old.has_id is not None and new.has_id is not None
    return is_known and (old.input, old.reference) != (new.input, new.reference)


def _fingerprints(results: JudgedCases) -> dict[str, str]:
    found = (row["verdict"]["metadata"].get("fingerprints") for row in results.plain_rows())
    return next((each for each in found if isinstance(each, dict)), {})


def _is_same(one: object, other: object) -> bool:
    return same_fingerprint(str(one), str(other)) or same_fingerprint(str(other), str(one))


class Ranked(Displayed):
    """All of `Ranking` but its files."""

    def __init__(self, sides: Sequence[Side], paired_by: str) -> None:
        def is_judged_in_all(key: Hashable) -> bool:
            return all(tries(map(_status, side.cases.get(key, ()))).judged for side in sides)

        keys = list(filter(is_judged_in_all, sides[0].cases))
        if not keys:
            raise InputError("No case was judged in all the runs. Finish them, and compare again.")
        self.paired_by, self.cases = paired_by, len(keys)
        rates = {
            side.name: sum(tries(map(_status, side.cases[key])).share for key in keys) / len(keys)
            for side in sides
        }
        self.sides = sorted(sides, key=lambda side: -rates[side.name])
        self.order = [side.name for side in self.sides]
        self.pass_rates = {name: float(rates[name]) for name in self.order}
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

    def by(self, column: str) -> dict[Any, dict[str, float | None]]:
        """Each run's pass rate for each value of a column, as the best run has it."""
        best, *others = self.order
        rates: dict[Any, dict[str, float | None]] = defaultdict(dict)
        for other in others:
            for value, found in self.changes[best, other].by(column).items():
                rates[value] |= {best: found.new_rate, other: found.old_rate}
        return dict(rates)

    def __repr__(self) -> str:
        rates = ", ".join(f"{name} {rate:.1%}" for name, rate in self.pass_rates.items())
        return f"<Ranking: {rates}>"

    def summary(self) -> Json:
        """The figures as plain JSON."""
        return {
            "paired_by": self.paired_by,
            "cases": self.cases,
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
