"""Counts of rulings, and the rates and intervals that follow from them."""

import math
from dataclasses import dataclass, field
from typing import Any

from jurygraph.core.case import Label
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment, Usage
from jurygraph.voting.comparisons import is_tie, outcome_of
from jurygraph.voting.strategies import MARK

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def wilson_interval(hits: float, total: float) -> tuple[float, float]:
    """The 95% interval of the share `hits / total`."""
    middle = (hits + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(hits * (total - hits) / total + Z**2 / 4) / (total + Z**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def check_rate(rate: float, name: str = "The pass rate", example: str = "0.9 for 90%") -> None:
    if not (isinstance(rate, int | float) and 0 <= rate <= 1):
        raise InputError(f"{name} must be from 0 to 1, such as {example}, not {rate!r}.")


@dataclass
class Passes:
    """Passes and fails, of which several may be trials of one case."""

    passed: int = 0
    failed: int = 0
    _trials: dict[str, tuple[int, int]] = field(default_factory=dict, repr=False, kw_only=True)
    """Each repeated case's passes, and its passes and fails together."""

    def count(self, passed: bool, trial_of: str | None = None) -> None:
        self.passed += passed
        self.failed += not passed
        if trial_of is not None:
            passes, judged = self._trials.get(trial_of, (0, 0))
            self._trials[trial_of] = passes + passed, judged + 1

    @property
    def judged(self) -> int:
        """How many cases got a pass or a fail."""
        return self.passed + self.failed

    @property
    def pass_rate(self) -> float | None:
        """The share of the judged cases that passed, or None if none was judged."""
        return self.passed / self.judged if self.judged else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval of `pass_rate`. Trials count for as much as they differ."""
        if self.pass_rate is None:
            return None
        size = self._effective_size(self.pass_rate)
        low, high = wilson_interval(self.pass_rate * size, size)
        return round(low, 9), round(high, 9)

    def _effective_size(self, rate: float) -> float:
        """How many independent cases would give a rate that is just as certain."""
        if not self._trials:
            return self.judged
        # The sum of squares between cases, and what it would be if their trials never differed.
        seen = sum((passes - rate * judged) ** 2 for passes, judged in self._trials.values())
        squares = sum(judged**2 for _, judged in self._trials.values())
        most = rate * (1 - rate) * squares
        # A few cases can look alike by chance, so two are added that are as unlike as can be.
        cases = len(self._trials)
        spread = (seen / most * cases + 2) / (cases + 2) if most else 1
        return min(self.judged, self.judged**2 / squares / min(spread, 1))


@dataclass
class Figures(Passes):
    """How one judge, or the whole jury, ruled over a run.

    `labelled` counts its passes and fails on cases with a label, and `correct` those that match.
    `wins`, `losses` and `ties` count its comparisons of the output with the reference.
    """

    abstained: int = 0
    errors: int = 0
    labelled: int = 0
    correct: int = 0
    usage: Usage = field(default_factory=Usage)
    _scored: int = field(default=0, repr=False)
    _score_sum: float = field(default=0.0, repr=False)
    wins: int = field(default=0, repr=False)
    losses: int = field(default=0, repr=False)
    ties: int = field(default=0, repr=False)

    @property
    def accuracy(self) -> float | None:
        """The share of its passes and fails that match the label, where there is one."""
        return self.correct / self.labelled if self.labelled else None

    @property
    def mean_score(self) -> float | None:
        """The mean score of its passes, fails and ties, or None if none has a score."""
        return round(self._score_sum / self._scored, 9) if self._scored else None

    @property
    def win_rate(self) -> float | None:
        """The share of its comparisons that the output won, with a tie as half a win."""
        compared = self.wins + self.losses + self.ties
        return (self.wins + self.ties / 2) / compared if compared else None

    def comparisons_in_words(self) -> str:
        counts = [
            (self.wins, "win", "wins"),
            (self.losses, "loss", "losses"),
            (self.ties, "tie", "ties"),
        ]
        return ", ".join(f"{size:,} {one if size == 1 else many}" for size, one, many in counts)

    def add_ruling(self, vote: Judgment, label: Label | None, trial_of: str | None = None) -> None:
        """Add one ruling on a case that has this label."""
        self._add_usage(vote.usage)
        outcome = outcome_of(vote)
        self.wins += outcome == "win"
        self.losses += outcome == "loss"
        self.ties += outcome == "tie"
        if vote.status == "abstain":
            self.abstained += 1
        elif vote.status == "error":
            self.errors += 1
        else:
            self.count(vote.passed, trial_of)
            if label:
                self.labelled += 1
                self.correct += vote.status == label
        if vote.score is not None and (vote.status in ("pass", "fail") or is_tie(vote)):
            self._scored += 1
            self._score_sum += MARK if vote.status == "abstain" else vote.score

    def _add_usage(self, usage: Usage) -> None:
        if usage.calls:
            self.usage += usage

    def summary(self) -> dict[str, Any]:
        """The figures as plain JSON."""
        return {
            "passed": self.passed,
            "failed": self.failed,
            "abstained": self.abstained,
            "errors": self.errors,
            "labelled": self.labelled,
            "correct": self.correct,
            "usage": self.usage.to_dict(),
            "pass_rate": self.pass_rate,
            "interval": self.interval,
            "accuracy": self.accuracy,
            "mean_score": self.mean_score,
            "wins": self.wins,
            "losses": self.losses,
            "ties": self.ties,
            "win_rate": self.win_rate,
        }
