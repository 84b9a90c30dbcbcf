"""Seating judges: their names, and the graph node that asks each."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.runnables import Runnable

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import Incomplete, InputError, SetupError, StoreFault
from jurygraph.core.identity import case_fields, inner_case_key, seat_key
from jurygraph.core.judgment import Judgment, errored
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.function import JudgeLike, as_judge
from jurygraph.juries.state import VoteState
from jurygraph.runtime.context import CallSite, holding
from jurygraph.runtime.graphs import MAX_SEATS
from jurygraph.runtime.nodes import Node, unstreamed
from jurygraph.runtime.place import Place

MAX_DEPTH = 16

Item = TypeVar("Item")
# Any iterable will do. But a dict is one too, and given both choices mypy can't type a dict that
# mixes judges with functions.
Seating = Sequence[Item] | Iterator[Item] | ValuesView[Item] | Set[Item] | Mapping[str, Item]
Judges = Seating[JudgeLike]


def name_seats(judges: Judges) -> dict[str, Judge]:
    """The judges by seat name, within the limits. A derived name that is taken gets -2, -3."""
    if isinstance(judges, str) or not isinstance(judges, Iterable):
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


def seat_node(judge: Judge, place: Place, check: Callable[[VoteState], None]) -> Runnable[Any, Any]:
    """The node that asks `judge` and files its vote under the last name in `place.path`."""
    name, path = place.path[-1], list(place.path)

    def start(state: VoteState, site: CallSite) -> list[Json]:
        check(state)
        site.run.emit("judge_started", judge=name, path=path, case=state["case"].get("id"))
        return [*state.get("earlier", ()), *state["votes"].values()]

    def finish(vote: Json, case_id: str | None, site: CallSite) -> Json:
        site.run.emit("judge_finished", judge=name, path=path, case=case_id, status=vote["status"])
        return {"votes": {name: {**vote, "judge": name}}}

    if (subgraph := judge.graph_at(place)) is not None:

        async def enter(state: VoteState, site: CallSite) -> Json:
            return {"case": state["case"], "earlier": start(state, site)}

        async def leave(output: Json, site: CallSite) -> Json:
            return finish(output["verdict"], output.get("case", {}).get("id"), site)

        # In a pipe, unlike in a wrapper object, LangGraph finds the subgraph and draws it.
        return Node(enter) | subgraph | Node(leave)

    identity = identify(judge, place)

    async def ask(state: VoteState, outer: CallSite) -> Json:
        earlier, case = start(state, outer), Case.of(state["case"])
        site = replace(
            outer,
            seat=outer.seat + identity,
            volatile=outer.volatile or judge.volatile,
            case_id=case.id,
            path=place.path,
            earlier=earlier,
        )
        try:
            vote = await _remembered_vote(site, judge, case, place, is_inner=bool(outer.seat))
            return finish(vote, case.id, site)
        except SetupError as error:
            in_flight = site.run.in_flight
            if in_flight is None or outer.seat:  # a judge may catch its own jury's fault
                raise
            raise await in_flight.drain(error) from None

    return Node(ask)


def identify(judge: Judge, place: Place) -> str:
    """What a seat's stored answers are filed under: the judge, and which of its twins it is.

    Not its name or position, so that renaming, moving or reweighting a seat costs no call.
    """
    kind = seat_key(judge.settings())
    place.twins[kind] += 1
    return f"/{kind}-{place.twins[kind]}"


async def _remembered_vote(
    site: CallSite, judge: Judge, case: Case, place: Place, *, is_inner: bool
) -> Json:
    """A data set run has no checkpoints, so the store remembers what a build or a function said."""
    run = site.run
    if not (run.dataset and run.answers and judge.volatile):
        return (await _vote(site, judge, case, place)).to_dict()
    key = f"vote-{run.dataset.row}{site.seat}"
    if is_inner:  # a judge may ask its own jury about many cases, and about one many times
        key += f"-{inner_case_key(case_fields(case))}"
        site.asked[key] += 1
        key += f"-{site.asked[key]}"
    if kept := await run.answers.recall(key, run=run.run_id):
        return dict(kept)
    vote = (await _vote(site, judge, case, place)).to_dict()
    # A function may have turned its own model's refused call into a pass or a fail.
    was_refused = run.meter and run.meter.refused
    if vote["status"] != "error" and not was_refused:
        await run.answers.keep(key, vote, run=run.run_id)
    return vote


async def _vote(site: CallSite, judge: Judge, case: Case, place: Place) -> Judgment:
    # A model call takes its own slot. Users' code may call models too, which must not stream.
    slot = nullcontext(site) if judge.called_models else holding(site, "slot", site.run.slots)
    try:
        async with slot as site:
            with unstreamed() if judge.volatile else nullcontext():
                judgment = await judge.rule_at(site, case, "/".join(place.path))
                if place.in_review and judgment.error and judgment.error.kind == "no_vision":
                    judgment = await _objection_to_the_text(site, judge, case, judgment)
        if judge.volatile and site.run.in_flight:
            # Its code may have caught the fault of a run that is ending, and ruled without a model.
            site.run.in_flight.check()
        return judgment
    except (SetupError, Incomplete) as error:
        if not place.in_review or isinstance(error, StoreFault):
            raise
        return errored("setup" if isinstance(error, SetupError) else "exception", str(error))


async def _objection_to_the_text(
    site: CallSite, judge: Judge, case: Case, error: Judgment
) -> Judgment:
    """A review lets an error through, so any user could silence a judge by sending a picture.
    What it can reject on the text alone, it still does. A blind pass stays an error."""
    vote = await judge.rule_at(site, case.model_copy(update={"images": ()}), error.judge)
    usage = error.usage + vote.usage
    return (vote if vote.status == "fail" else error).model_copy(update={"usage": usage})
