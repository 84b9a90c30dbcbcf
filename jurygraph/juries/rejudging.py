"""Going on under a changed jury: the run starts over, and the votes of unchanged seats stand."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from langgraph.checkpoint.base import CheckpointTuple

from jurygraph.core import identity
from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.judgment import read_judgment
from jurygraph.core.values import Json
from jurygraph.judges.human import read_answer
from jurygraph.runtime.checkpoints import ANSWER, interrupts, written

SeatPath = tuple[str, ...]


def leaves(settings: Mapping[str, Any], path: SeatPath = ()) -> Iterator[tuple[SeatPath, Any]]:
    """The settings of each judge that is no jury, in seat order if the store has kept that."""
    seats = {"jury": "judges", "cascade": "stages"}.get(str(settings.get("type")), "")
    if seats not in settings:
        yield path, settings
        return
    for seat, inner in settings[seats].items():
        yield from leaves(inner, (*path, seat))


def unchanged_seats(recorded: Json, now: Json) -> set[SeatPath]:
    before, after = identity.comparable(recorded, now)
    then = dict(leaves(before))
    # Nothing says whose model the config chose.
    has_other_models = before.get(identity.CHOSEN) != after.get(identity.CHOSEN)
    return {
        path
        for path, settings in leaves(after)
        if then.get(path) == settings and (_is_a_person(settings) or not has_other_models)
    }


@dataclass(frozen=True)
class Rejudging:
    """`read` gives all that a result depends on, from a mapping with a `case`."""

    read: Callable[[Json], Json]

    def __call__(
        self, checkpoints: list[CheckpointTuple], now: Json, stale: Collection[str]
    ) -> Json:
        """The votes that stand, as a tree of seat names. The first checkpoint is the top jury's,
        and the others are its unfinished subgraphs'."""
        top = checkpoints[0]
        recorded = top.checkpoint["channel_values"]["stamp"]["settings"]
        then, seated = dict(leaves(recorded)), dict(leaves(now))
        stands = unchanged_seats(recorded, now)
        tree: Json = {}
        for path, vote in self._votes(checkpoints, then).items():
            is_a_person = _is_a_person(then[path])
            if is_a_person and vote["status"] == "fail" and not _is_a_person(seated.get(path)):
                raise RefusedResume(
                    f"The person in seat {'/'.join(path)!r} failed this case, and the new jury has "
                    "no such seat. Restore it to go on, or start a new run."
                )
            is_stale = "/".join(path) in stale or ("" in stale and not is_a_person)
            if path in stands and vote["status"] != "error" and not is_stale:
                branch = tree
                for seat in path[:-1]:
                    branch = branch.setdefault(seat, {})
                branch[path[-1]] = vote
        return tree

    def _votes(
        self, checkpoints: list[CheckpointTuple], seats: dict[SeatPath, Any]
    ) -> dict[SeatPath, Json]:
        top, found = checkpoints[0], {}
        subject = self.read(top.checkpoint["channel_values"])
        answers = dict(written(top, ANSWER))
        for each in interrupts(top):
            asked = each.value if isinstance(each.value, dict) else {}
            for path, seat in seats.items():
                # A judge's own jury may have a seat of the same name, and ask about something else.
                is_ours = ("/".join(path), seat.get("question")) == (
                    asked.get("judge"),
                    asked.get("text"),
                )
                if each.id in answers and is_ours and self.read(asked) == subject:
                    with suppress(InputError):  # it is asked for again
                        found[path] = read_answer(answers[each.id]).to_dict()
        for saved in checkpoints:
            state, place = saved.checkpoint["channel_values"], _path_of(saved, top)
            if place in seats or "case" not in state or self.read(state) != subject:
                continue
            found |= _carried(state.get("standing") or {}, place, seats)
            for votes in (state.get("votes"), *written(saved, "votes")):
                for seat, vote in (votes or {}).items():
                    for inner, judgment in read_judgment(vote).walk():
                        found[*place, seat, *inner] = judgment.to_dict()
        return {path: vote for path, vote in found.items() if path in seats}


def _carried(tree: Json, path: SeatPath, seats: Mapping[SeatPath, Any]) -> dict[SeatPath, Json]:
    """What stood at an earlier change, for seats that the run hasn't reached since."""
    if path in seats:
        return {path: tree}
    found: dict[SeatPath, Json] = {}
    for seat, branch in tree.items():
        found |= _carried(branch, (*path, seat), seats)
    return found


def _path_of(saved: CheckpointTuple, top: CheckpointTuple) -> SeatPath:
    own, outer = (each.config["configurable"]["checkpoint_ns"] for each in (saved, top))
    steps = own.removeprefix(outer).strip("|").split("|") if own != outer else []
    return tuple(unquote(step.partition(":")[0]) for step in steps)


def _is_a_person(settings: Mapping[str, Any] | None) -> bool:
    return settings is not None and settings.get("type") == "human"
