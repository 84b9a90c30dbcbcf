"""A jury's options, checked against its seats and its strategy."""

from collections.abc import Collection, Mapping, Sequence

from jurygraph.core.checks import Positive, PositiveWhole, check
from jurygraph.core.errors import InputError, unknown
from jurygraph.voting.strategies import Strategy


def checked_veto(veto: Collection[str], seats: Sequence[str]) -> list[str]:
    if not isinstance(veto, Collection):
        raise InputError(f"veto must be a list of seat names, not {veto!r:.60}.")
    names = sorted({veto} if isinstance(veto, str) else set(veto), key=str)
    _check_seated("veto", names, seats)
    return names


def checked_weights(
    weights: Mapping[str, float] | None, seats: Sequence[str], strategy: Strategy
) -> dict[str, float]:
    if not isinstance(weights, Mapping | None):
        raise InputError(f"weights must map seat names to numbers, not {weights!r:.60}.")
    given = weights or {}
    _check_seated("weights", given, seats)
    if given and not strategy.weighted:
        raise InputError(
            f"The strategy {strategy.name} ignores weights. Drop them, or use majority, "
            "weighted_average or a function with a `weights` parameter."
        )
    return {
        seat: float(check(f"The weight of {seat!r}", given.get(seat, 1), Positive))
        for seat in seats
    }


def checked_quorum(quorum: int | None, seats: Sequence[str], strategy: Strategy) -> int:
    if quorum is None:
        return len(seats) // 2 + 1
    if not strategy.needs_quorum:
        raise InputError(f"The strategy {strategy.name} has no quorum. Drop `quorum`.")
    check("quorum", quorum, PositiveWhole)
    check_reachable("quorum", quorum, seats)
    return quorum


def check_reachable(option: str, needed: int, seats: Sequence[str]) -> None:
    if needed > len(seats):
        raise InputError(f"{option} is {needed}, but the jury has {len(seats)} seats.")


def _check_seated(option: str, names: Collection[str], seats: Sequence[str]) -> None:
    for name in names:
        if name not in seats:
            raise unknown(f"seat in {option}", name, seats)
