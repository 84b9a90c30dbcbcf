"""Counts of rulings, and the rates and intervals that follow from them."""

import math
from dataclasses import dataclass, field
from typing import Any

from jurygraph.core.case import Label
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment, Usage

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """The 95% interval of the share `hits / total`."""
    middle = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def check_rate(rate: float) -> None:
    if not (isinstance(rate, int | float) and 0 <= rate <= 1):
        raise InputError(f"The pass rate must be from 0 to 1, such as 0.9 for 90%, not {rate!r}.")


@dataclass
class Figures:
    """How one judge, or the whole jury, ruled over a run.

    `labelled` counts its passes and fails on cases with a label, and `correct` those that match.
    """

    passed: int = 0
    failed: int = 0
    abstained: int = 0
    errors: int = 0
    labelled: int = 0
    correct: int = 0
    usage: Usage = field(default_factory=Usage)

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
        """The 95% Wilson interval of `pass_rate`."""
        if not self.judged:
            return None
        low, high = wilson_interval(self.passed, self.judged)
        return round(low, 9), round(high, 9)

    @property
    def accuracy(self) -> float | None:
        """The share of its passes and fails that match the label, where there is one."""
        return self.correct / self.labelled if self.labelled else None

    def add_ruling(self, vote: Judgment, label: Label | None) -> None:
        """Add one ruling on a case that has this label."""
        match vote.status:
            case "pass":
                self.passed += 1
            case "fail":
                self.failed += 1
            case "abstain":
                self.abstained += 1
            case "error":
                self.errors += 1
        self._add_usage(vote.usage)
        if label and vote.status in ("pass", "fail"):
            self.labelled += 1
            self.correct += vote.status == label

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
        }
