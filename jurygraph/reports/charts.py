"""Where the marks of a calibration's pictures go. The template `charts.html` draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jurygraph.analysis.diagnosis import Diagnosis, Matrix

Point = tuple[float, float]

_MOST_ON_MAP = 40


class Axis(NamedTuple):
    """Round ticks that span some values, laid between two positions."""

    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def axis(values: Sequence[float], start: float, end: float, *, finest: float = 0.01) -> Axis:
    low, high = min(values), max(values)
    steps = (finest * size for size in (1, 2, 5, 10, 20, 25, 50, 100))
    step = next(step for step in steps if high - low <= 5.001 * step)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first else (0, 1)
    return Axis([step * tick for tick in range(first, last + 1)], start, end)


class Curve(NamedTuple):
    points: Sequence[Point]
    own: Point | None
    level: float | None
    shares: bool
    x: Axis
    y: Axis


class HeatMap(NamedTuple):
    names: list[str]
    rows: Matrix
    blocs: list[int]
    left_out: int
    cell: int


def curve(
    points: Sequence[Point], own: Point | None, level: float | None, *, shares: bool
) -> Curve:
    """A line through `points`, the policy's `own` place, and a `level` to compare with.

    With `shares`, both axes are shares from 0. Without, the first counts calls.
    """
    marked = [*points, own] if own else points
    heights = [height for _, height in marked]
    if level is not None:
        heights.append(level)
    if shares:
        across = axis([0, 1], 46, 424)
        heights.append(0)
    else:
        across = axis([1, 2, *(calls for calls, _ in marked)], 46, 424, finest=1)
        # A narrow axis would make noise look like a trend.
        heights += [max(min(heights) - 0.03, 0), min(max(heights) + 0.03, 1)]
    return Curve(points, own, level, shares, x=across, y=axis(heights, 212, 12))


def heat_map(found: Diagnosis) -> HeatMap | None:
    """The correlations of the judges that have any, with each bloc's members side by side."""
    names, matrix = [card.name for card in found.judges], found.correlations
    grouped = dict.fromkeys([*(name for bloc in found.blocs for name in bloc), *names])
    order = [index for index in map(names.index, grouped) if matrix[index][index] is not None]
    if len(order) < 2:
        return None
    shown = order[:_MOST_ON_MAP]
    return HeatMap(
        names=[names[index] for index in shown],
        rows=[[matrix[row][column] for column in shown] for row in shown],
        blocs=[len(bloc) for bloc in found.blocs],
        left_out=len(order) - len(shown),
        cell=min(40, max(16, 480 // len(shown))),
    )
