"""The figures of a run, or of one slice of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from jurygraph.analysis.corrected import Corrected, Group, corrected_rate
from jurygraph.analysis.rates import Figures, Passes, check_rate
from jurygraph.core.judgment import Verdict
from jurygraph.datasets.results import Result


class RunFigures(Figures):
    """The jury's figures and each judge's, counted result by result."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, seats: Sequence[str] = ()) -> None:
        super().__init__()
        self.waiting = self.not_run = self.degraded = self.task_errors = 0
        self.trials = 1
        self.error_kinds: Counter[str] = Counter()
        self._seats = seats
        self._judges = defaultdict(Figures, {seat: Figures() for seat in seats})
        self._repeats = 0
        self._outcomes: Counter[str] = Counter()
        self.unsure = 0
        self._people: dict[tuple[bool | None, str], Passes] = defaultdict(Passes)
        """Their labels, by whether unsure is read as a pass or is left out, and by outcome."""

    def add(self, row: Result) -> None:
        """Count the next result."""
        verdict, outcome = row.verdict, row.outcome
        trial_of = None if row.trial is None else row.id
        self.trials = max(self.trials, row.trial or 1)
        self._repeats += (row.trial or 1) > 1
        self.degraded += verdict.degraded
        self.waiting += outcome == "waiting"
        self.not_run += outcome == "not_run"
        if outcome in ("waiting", "not_run"):
            self._add_usage(verdict.usage)
        else:
            self.add_ruling(verdict, row.label, trial_of)
        if row.task_failed:
            self.task_errors += 1
        else:
            self._outcomes[outcome] += 1
            self.unsure += row.unsure and not row.label
            for unsure_passes in (None, False, True) if row.label or row.unsure else ():
                passed = row.label == "pass" if row.label else unsure_passes
                if passed is not None:
                    self._people[unsure_passes, outcome].count(passed, trial_of)
        for path, vote in verdict.walk():
            if path:
                self._judges["/".join(path)].add_ruling(vote, row.label, trial_of)
                if vote.error and not isinstance(vote, Verdict):
                    self.error_kinds[vote.error.kind] += 1

    @property
    def total(self) -> int:
        return self.judged + self.abstained + self.errors + self.waiting + self.not_run

    @property
    def judges(self) -> dict[str, Figures]:
        """A checklist's items are found as the run goes, and are listed right after it."""
        places = {seat: at for at, seat in enumerate(self._seats)}

        def place(seat: str) -> int:
            while seat and seat not in places:
                seat = seat.rpartition("/")[0]
            return places.get(seat, len(places))

        return {seat: self._judges[seat] for seat in sorted(self._judges, key=place)}

    @property
    def complete(self) -> bool:
        """Whether every case has a pass, a fail or an abstention."""
        return not (self.errors or self.waiting or self.not_run)

    @property
    def corrected(self) -> Corrected | None:
        """The share of all the cases that people would pass, or None without enough labels."""
        return self._corrected(None)

    @property
    def corrected_range(self) -> tuple[float, float] | None:
        """Its interval, widened for however the cases that people were unsure of would go."""
        least, most = self._corrected(False), self._corrected(True)
        return (least.interval[0], most.interval[1]) if self.corrected and least and most else None

    def _corrected(self, unsure_passes: bool | None) -> Corrected | None:
        groups = [
            Group(count / self.total, self._people.get((unsure_passes, outcome), Passes()))
            for outcome, count in sorted(self._outcomes.items())
        ]
        return corrected_rate(groups, cases=max(1, self.total - self._repeats))

    @property
    def label_count(self) -> int:
        """How many cases have a label, whether or not they were judged."""
        return sum(each.judged for (unsure, _), each in self._people.items() if unsure is None)

    def __repr__(self) -> str:
        return f"<{self.headline()}>"

    def headline(self) -> str:
        """The counts in words, with the cases that couldn't be judged in view."""
        line = self.counts_in_words()
        if self.win_rate is not None:
            line += f"; {self.comparisons_in_words()}"
        if corrected := self.corrected:
            low, high = corrected.interval
            line += f"; corrected pass rate {corrected.rate:.1%} ({low:.1%} to {high:.1%})"
        return line

    def counts_in_words(self) -> str:
        rest = {
            "abstained": self.abstained,
            "error" if self.errors == 1 else "errors": self.errors,
            "waiting": self.waiting,
            "not run": self.not_run,
        }
        others = "".join(f", {count:,} {word}" for word, count in rest.items() if count)
        judged = f"{self.judged:,} judged ({self.passed:,} passed, {self.failed:,} failed)"
        trials = f" ({self.trials:,} trials of each case)" if self.trials > 1 else ""
        return f"{judged}{others}, of {self.total:,}{trials}"

    def meets(self, min_pass_rate: float, *, corrected: bool = False) -> bool | None:
        """Whether this share of all cases passed. None if the unjudged could tip it either way.

        With `corrected`, whether people would pass that share: None while it lies inside the
        corrected rate's interval, unsure labels could tip it, or there are too few labels.
        """
        check_rate(min_pass_rate)
        if not corrected:
            needed = Fraction(str(min_pass_rate)) * self.total
            return reaches(needed, self.passed, self.total - self.failed)
        return reaches(min_pass_rate, *found) if (found := self.corrected_range) else None

    def summary(self) -> dict[str, Any]:
        """The figures as plain JSON."""
        return {
            "total": self.total,
            "trials": self.trials,
            "waiting": self.waiting,
            "not_run": self.not_run,
            "degraded": self.degraded,
            "unsure": self.unsure,
            "task_errors": self.task_errors,
            **super().summary(),
            "corrected": (corrected := self.corrected) and corrected.to_dict(),
            "error_kinds": dict(self.error_kinds),
            "judges": {seat: figures.summary() for seat, figures in self._judges.items()},
        }


def reaches(mark: float | Fraction, least: float | Fraction, most: float | Fraction) -> bool | None:
    """Whether a figure that lies between these two reaches the mark, or None if it may."""
    if least >= mark:
        return True
    return False if most < mark else None
