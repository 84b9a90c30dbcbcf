"""Recorded votes as arrays: a row for each case, a column for each judge."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.datasets.votes import Record
from jurygraph.voting.policy import CostUnit

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

FOLDS = 5


@dataclass(frozen=True)
class Table:
    """`labels` and `votes` hold 1 for a pass, 0 for a fail, and NaN for neither.

    `slices` holds the name of each case's slice, or an empty string.
    """

    names: list[str]
    labels: Floats
    votes: Floats
    scores: Floats
    erred: Flags
    slices: NDArray[np.str_]
    costs: Floats
    cost_unit: CostUnit = "calls"
    required: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, which: Indices | Flags | slice) -> "Table":
        return replace(
            self,
            labels=self.labels[which],
            votes=self.votes[which],
            scores=self.scores[which],
            erred=self.erred[which],
            slices=self.slices[which],
            costs=self.costs[which],
        )

    def folds(self) -> Iterator[tuple["Table", "Table"]]:
        """For cross-validation of a shuffled table: the rows to fit on, and those held out."""
        fold = np.arange(len(self)) % FOLDS
        return ((self.rows(fold != held), self.rows(fold == held)) for held in range(FOLDS))

    def shuffled(self) -> "Table":
        """The same order every time: a choice of seeds would be a way to fish for a certificate."""
        return self.rows(np.random.default_rng(0).permutation(len(self)))


def tabulate(
    records: Sequence[Record], names: list[str], prices: Mapping[str, float] | None = None
) -> Table:
    """The table of these judges, each of whom was asked about every one of the cases."""
    cells = [[record.votes[name] for name in names] for record in records]
    votes = np.array([[as_number(vote.status) for vote in row] for row in cells])
    scores = np.array([[vote.score for vote in row] for row in cells], dtype=float)
    # The score of a jury that stopped early is not the one that it gives when its score is read.
    partial = np.array([[_stopped_early(vote) for vote in row] for row in cells]).any(axis=0)
    return Table(
        names,
        np.array([as_number(record.label) for record in records]),
        votes,
        np.where(np.isnan(votes) | np.isnan(scores) | partial, votes, scores),
        np.array([[vote.status == "error" for vote in row] for row in cells]),
        np.array([record.slice or "" for record in records]),
        *_costs(cells, names, prices),
    )


def alike_rows(flags: Flags) -> list[list[int]]:
    """The rows' numbers, in groups that have the same flags."""
    groups: dict[bytes, list[int]] = {}
    for number, row in enumerate(flags):
        groups.setdefault(row.tobytes(), []).append(number)
    return list(groups.values())


def as_number(status: str | None) -> float:
    return float(status == "pass") if status in ("pass", "fail") else math.nan


def check_prices(prices: object, seats: Sequence[str]) -> None:
    if not isinstance(prices, Mapping):
        raise InputError(f"costs must map judges' names to dollars a case, not {prices!r:.60}.")
    for name, price in prices.items():
        if name not in seats:
            raise unknown("judge in costs", name, seats)
        if isinstance(price, bool) or not isinstance(price, int | float) or not 0 <= price < 1e9:
            raise InputError(f"The cost of {name!r} must be a number from 0 up, not {price!r:.40}.")


def _stopped_early(vote: Judgment) -> bool:
    return isinstance(vote, Verdict) and any(
        isinstance(inner, Verdict) and inner.skipped for _, inner in vote.walk()
    )


def _costs(
    cells: list[list[Judgment]], names: list[str], prices: Mapping[str, float] | None
) -> tuple[Floats, CostUnit]:
    """What each vote cost, in the best unit that is known for all of them."""

    def spent(unit: str) -> Floats:
        return np.array([[getattr(vote.usage, unit) for vote in row] for row in cells], dtype=float)

    dollars, calls = spent("cost"), spent("calls")
    for name, column in zip(names, dollars.T, strict=True):
        if prices and name in prices:
            column[:] = prices[name]
        elif prices and (not calls.any() or np.isnan(column).all()):
            raise InputError(f"The cost of {name!r} isn't known. Give a cost for every judge.")
        elif not np.isnan(column).all():  # a call that failed may have no price
            column[np.isnan(column)] = np.nanmean(column)
    if dollars.any() and not np.isnan(dollars).any():
        return dollars, "dollars"
    tokens = spent("total_tokens")
    if tokens.any() and np.array_equal(tokens.any(axis=0), calls.any(axis=0)):
        return tokens, "tokens"
    return (calls if calls.any() else np.ones_like(calls)), "calls"
