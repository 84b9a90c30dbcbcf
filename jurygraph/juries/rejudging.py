"""Going on under a changed jury: the run starts over, and the votes of unchanged seats stand."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from langgraph.checkpoint.base import CheckpointTuple

from jurygraph.core import identity
from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.judgment import read_judgment
from jurygraph.core.values import Json
from jurygraph.judges.human import read_answer
from jurygraph.runtime.checkpoints import ANSWER, interrupts, questions, written

SeatPath = tuple[str, ...]
Seats = Mapping[SeatPath, Any]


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
    ) -> dict[SeatPath, Json]:
        """The votes that stand. The first checkpoint is the top jury's, and the others are its
        unfinished subgraphs'."""
        recorded = checkpoints[0].checkpoint["channel_values"]["stamp"]["settings"]
        then, seated = dict(leaves(recorded)), dict(leaves(now))
        answers, inner_fails = _answers(checkpoints, then)
        votes = answers | self._votes(checkpoints, then)
        people = {path for path in votes if _is_a_person(then[path])}
        gone = [path for path in inner_fails if path not in seated] + [
            path
            for path in people
            if votes[path]["status"] == "fail" and not _is_a_person(seated.get(path))
        ]
        if gone:
            raise RefusedResume(
                f"The person in seat {'/'.join(min(gone))!r} failed this case, and the new jury "
                "has no such seat. Restore it to go on, or start a new run."
            )
        return {
            path: votes[path]
            for path in unchanged_seats(recorded, now) & votes.keys()
            if votes[path]["status"] != "error"
            and "/".join(path) not in stale
            and ("" not in stale or path in people)
        }

    def _votes(self, checkpoints: list[CheckpointTuple], seats: Seats) -> dict[SeatPath, Json]:
        top = checkpoints[0]
        found: dict[SeatPath, Json] = {}
        subject = self.read(top.checkpoint["channel_values"])
        for saved in checkpoints:
            state, place = saved.checkpoint["channel_values"], _path_of(saved, top)
            if _seat_around(place, seats) or "case" not in state or self.read(state) != subject:
                continue
            found |= _carried(state.get("standing") or {}, place, seats)
            for votes in (state.get("votes"), *written(saved, "votes")):
                for seat, vote in (votes or {}).items():
                    for inner, judgment in read_judgment(vote).walk():
                        found[*place, seat, *inner] = judgment.to_dict()
        return {path: vote for path, vote in found.items() if path in seats}


def _answers(
    checkpoints: list[CheckpointTuple], seats: Seats
) -> tuple[dict[SeatPath, Json], list[SeatPath]]:
    """What people have just said, and the seats inside whose code a person has just said no.

    A jury that such code asks may have a seat of the same name, so only its checkpoint tells.
    """
    top = checkpoints[0]
    inside = {
        question: seat
        for saved in checkpoints
        if (seat := _seat_around(_path_of(saved, top), seats))
        for question in questions(saved)
    }
    people = {"/".join(path): path for path, seat in seats.items() if _is_a_person(seat)}
    given, votes, inner_fails = dict(written(top, ANSWER)), {}, []
    for each in interrupts(top):
        try:
            vote = read_answer(given.get(each.id)).to_dict()
        except InputError:  # there is none, or it is to be asked for again
            continue
        if each.id in inside:
            inner_fails += [inside[each.id]] if vote["status"] == "fail" else []
        elif isinstance(each.value, dict) and each.value.get("judge") in people:
            votes[people[each.value["judge"]]] = vote
    return votes, inner_fails


def _seat_around(place: SeatPath, seats: Seats) -> SeatPath | None:
    return next((path for path in seats if place[: len(path)] == path), None)


def as_tree(votes: Mapping[SeatPath, Json]) -> Json:
    """As a graph's state keeps them, so that each nested jury can be given its branch."""
    tree: Json = {}
    for path, vote in votes.items():
        branch = tree
        for seat in path[:-1]:
            branch = branch.setdefault(seat, {})
        branch[path[-1]] = vote
    return tree


def _carried(tree: Json, path: SeatPath, seats: Seats) -> dict[SeatPath, Json]:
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
