"""Two runs set against each other, and several ranked."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from jurygraph.analysis.figures import reaches
from jurygraph.analysis.gates import Gate
from jurygraph.analysis.paired import Difference, points
from jurygraph.analysis.pairing import Cases, Row, pair, rows_of, tries
from jurygraph.analysis.rates import check_rate
from jurygraph.analysis.results import JudgedCases
from jurygraph.analysis.slices import in_order
from jurygraph.core.display import Displayed
from jurygraph.core.errors import InputError
from jurygraph.core.identity import same_fingerprint
from jurygraph.core.judgment import Verdict
from jurygraph.core.values import Json
from jurygraph.juries.composite import Composite
from jurygraph.voting.procedure import STATUS_ONLY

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


def slices_of(
    column: str, sides: Sequence[Side], keys: Iterable[Hashable]
) -> dict[Hashable, list[Hashable]]:
    """The cases with each value, as the first of these runs that has the column has them."""
    try:
        values = sides[0].results.slice_values(column)
    except InputError as error:
        with suppress(InputError, IndexError):
            return slices_of(column, sides[1:], keys)
        raise error from None
    slices = defaultdict(list)
    for key in keys:
        slices[values[sides[0].cases[key][0].at]].append(key)
    return {value: slices[value] for value in in_order(slices)}


class Change(Difference, Displayed):
    """All of `Comparison` but its files. `keys` limits it to some of the common cases."""

    def __init__(
        self, old: Side, new: Side, paired_by: str, keys: Iterable[Hashable] | None = None
    ) -> None:
        self.old, self.new, self.paired_by = old, new, paired_by
        self.gates: list[Gate] = []
        """Those that the command line set."""
        common = (key for key in new.cases if key in old.cases) if keys is None else keys
        self._keys = list(common)
        self.pairs: list[Pair] = [(old.cases[key], new.cases[key]) for key in self._keys]
        super().__init__(_judged(self.pairs, _status))
        self.only_old = [rows[0].id for key, rows in old.cases.items() if key not in new.cases]
        self.only_new = [rows[0].id for key, rows in new.cases.items() if key not in old.cases]
        self.unjudged = [rows[0].id for before, rows in self.pairs if lacks_ruling(before + rows)]
        self.changed_cases = [rows[0].id for before, rows in self.pairs if _differ(before, rows)]
        self.crashed = [
            rows[0].id
            for key, rows in new.cases.items()
            if _crash_rate(rows) > _crash_rate(old.cases.get(key, []))
        ]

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
        return {
            value: Difference(
                _judged(((self.old.cases[k], self.new.cases[k]) for k in keys), _status)
            )
            for value, keys in slices_of(column, [self.new, self.old], self._keys).items()
        }

    @cached_property
    def changed_judges(self) -> list[str]:
        """The seats that were added, removed or changed."""
        return [] if self.is_same_jury else self._changed_seats()

    def _changed_seats(self) -> list[str]:
        old, new = _fingerprints(self.old.results), _fingerprints(self.new.results)
        return [
            seat
            for seat in (old | new if old and new else ())
            if not (seat in old and seat in new and _is_same(old[seat], new[seat]))
        ]

    @property
    def juries_differ(self) -> bool:
        return self.is_same_jury is False

    @cached_property
    def is_same_jury(self) -> bool | None:
        """None if that can't be told, as a file of 0.1.0 has its seats but not their rules."""
        old, new = self.old.results, self.new.results
        if (before := old.jury_record) and (now := new.jury_record):
            return before.fingerprint == now.fingerprint or before.meaning == now.meaning
        if self._changed_seats():
            return False
        jury = new.jury
        if not (isinstance(jury, Composite) and _fingerprints(old).keys() == jury.seats.keys()):
            return None
        if any(model.is_configurable for _, judge in jury.walk() for model in judge.called_models):
            return None
        return _counts_alike(jury, old)

    def drop(self) -> tuple[Fraction, Fraction]:
        """The least and the most by which the pass rate may have fallen, over all the old cases.

        A trial with no pass, fail or tie could have gone either way. So could a case that the new
        run lacks, or has with another input, reference or rubric.
        """
        least = most = Fraction()
        for key, before in self.old.cases.items():
            after = self.new.cases.get(key)
            old_low, old_high = _range(before)
            new_low, new_high = _range(after) if after and not _differ(before, after) else (0, 1)
            least, most = least + old_low - new_high, most + old_high - new_low
        return least / len(self.old.cases), most / len(self.old.cases)

    def meets(self, max_drop: float) -> bool | None:
        """Whether the pass rate fell by at most this much.

        None if unjudged, missing or changed cases could tip it either way. Also in place of True
        unless the jury and the cases are known to be the same: a kinder jury would hide a drop.
        Nor is it True if the task `crashed` on a case more often than in the old run.
        """
        check_drop(max_drop)
        least, most = self.drop()
        is_met = reaches(-Fraction(str(max_drop)), -most, -least)
        is_like_for_like = self.is_same_jury and self.paired_by != "row number"
        return None if is_met and (self.crashed or not is_like_for_like) else is_met

    def gate(self, max_drop: float) -> Gate:
        least, most = (points(-float(each)) for each in self.drop())
        change = least if least == most else f"{most} to {least}"
        baseline = self.old.name + ("" if self.old.results.passed else ", which passed nothing")
        facts = f"{change} points against {baseline}; allowed drop: {max_drop * 100:g}"
        doubt = "unjudged, missing or changed cases could tip it"
        if not self.is_same_jury:
            cause = "the juries differ" if self.juries_differ else "a file doesn't name its jury"
            doubt = f"{cause} (make the baseline again)"
        elif self.paired_by == "row number":
            doubt = "a file doesn't say what its cases were (make the baseline again)"
        elif self.crashed:
            doubt = f"the task newly crashed or timed out on {len(self.crashed):,} of the cases"
        return Gate(self.meets(max_drop), facts, doubt)

    def summary(self) -> Json:
        """The figures as plain JSON."""
        names = "paired_by unjudged only_old only_new changed_cases juries_differ changed_judges"
        return {
            **super().summary(),
            **{name: getattr(self, name) for name in names.split()},
            "crashed": self.crashed,
            "people": self.people and self.people.summary(),
            "judges": {seat: each.summary() for seat, each in self.judges.items()},
            "old": self.old.summary(),
            "new": self.new.summary(),
        }


def check_drop(max_drop: float) -> None:
    check_rate(max_drop, "The allowed drop", "0.02 for 2 points")


def lacks_ruling(rows: list[Row]) -> bool:
    return any(row.status not in ("pass", "fail") for row in rows)


def _range(rows: list[Row]) -> tuple[Fraction, Fraction]:
    passed, judged = tries(map(_status, rows))
    return Fraction(passed, len(rows)), 1 - Fraction(judged - passed, len(rows))


def _crash_rate(rows: list[Row]) -> float:
    return sum(row.task_failed for row in rows) / len(rows) if rows else 0


def _vote_of(seat: str) -> Callable[[Row], str | None]:
    return lambda row: dict(row.votes).get(seat)


def _differ(before: list[Row], after: list[Row]) -> bool:
    """In what the data set gave, and not in what an app may have."""
    old, new = before[0], after[0]
    if old.rubric and new.rubric and old.rubric != new.rubric:
        return True
    is_known = old.has_id is not None and new.has_id is not None
    return is_known and (old.input, old.reference) != (new.input, new.reference)


def _fingerprints(results: JudgedCases) -> dict[str, str]:
    found = (row["verdict"]["metadata"].get("fingerprints") for row in results.plain_rows())
    return next((each for each in found if isinstance(each, dict)), {})


def _counts_alike(jury: Composite, results: JudgedCases) -> bool:
    """Whether its rules make the same verdicts of these votes, with no further judge asked."""
    for row in results.plain_rows():
        rules = jury.voting_procedure.for_case((row.get("case") or {}).get("metadata", {}))
        verdict = Verdict.of(row["verdict"])
        votes = {vote.judge: vote for vote in verdict.individual}
        if verdict.status in ("pass", "fail") and (
            rules.next_seats(votes, STATUS_ONLY)
            or rules.verdict("", votes).status != verdict.status
        ):
            return False
    return True


def _is_same(one: object, other: object) -> bool:
    return same_fingerprint(str(one), str(other)) or same_fingerprint(str(other), str(one))
