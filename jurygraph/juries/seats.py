"""Seating judges: their names, their nodes' names, and what their answers are filed under."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, TypeVar

from langchain_core.runnables import Runnable

from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.identity import seat_key
from jurygraph.judges.base import Judge
from jurygraph.judges.function import JudgeLike, as_judge
from jurygraph.runtime.graphs import MAX_SEATS
from jurygraph.runtime.place import Place

MAX_DEPTH = 16

Item = TypeVar("Item")
# Any iterable will do. But a dict is one too, and given both choices mypy can't type a dict that
# mixes judges with functions.
Seating = Sequence[Item] | Iterator[Item] | ValuesView[Item] | Set[Item] | Mapping[str, Item]
Judges = Seating[JudgeLike]


def name_seats(judges: Judges) -> dict[str, Judge]:
    """The judges by seat name, within the limits. A derived name that is taken gets -2, -3."""
    if isinstance(judges, str | Runnable) or not isinstance(judges, Iterable):
        raise InputError(f"Expected a list or a mapping of judges, not {judges!r:.60}.")
    named: list[tuple[str | None, Judge]] = []
    size = 0
    item: Any
    for item in judges:
        judge = as_judge(judges[item] if isinstance(judges, Mapping) else item)
        given = judge.given_name
        if isinstance(judges, Mapping):
            given = check("A seat's name", item, NonBlank)
        named.append((given, judge))
        paths = [path for path, member in judge.walk() if not member.seats]
        if (size := size + len(paths)) > MAX_SEATS:
            raise InputError(f"A jury has at most {MAX_SEATS} seats, all levels together.")
        if max(map(len, paths)) >= MAX_DEPTH:
            raise InputError(f"Juries nest at most {MAX_DEPTH} levels deep. Flatten this one.")
    if not named:
        raise InputError("A jury or cascade can't be empty. Give it at least one judge.")
    taken = [given for given, _ in named if given]
    if twice := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"Two seats are named {twice!r}. Give each its own name.")
    seats = {}
    for name, judge in named:
        if name is None:
            name, number = judge.name, 1
            while name in taken:
                name = f"{judge.name}-{(number := number + 1)}"
            taken.append(name)
        seats[name] = judge
    return seats


def node_name(seat: str) -> str:
    """The seat's name, with %-escapes where LangGraph would refuse it or take it for another."""
    pattern = r"[%:|\x00-\x1f]|^_(?=_)|^(?=(?:open|tally|verdict)$)."
    return re.sub(pattern, lambda hit: f"%{ord(hit[0]):02X}", seat)


def identify(settings: Mapping[str, Any], place: Place) -> str:
    """What a seat's stored answers are filed under: the judge, and which of its twins it is.

    Not its name or position, so that renaming, moving or reweighting a seat costs no call.
    """
    kind = seat_key(settings)
    place.twins[kind] += 1
    return f"/{kind}-{place.twins[kind]}"
