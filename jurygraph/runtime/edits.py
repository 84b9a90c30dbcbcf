"""`update_state` and `Command(update=…)` on one of our graphs.

Left to itself, LangGraph puts a new case beside the old one's votes and verdict, and for a run
that has ended, says that nothing is left to do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import Command, StateUpdate

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.runtime.internals import LEADS_TO, update_of
from jurygraph.runtime.stamps import Stamp

Supersteps = Sequence[Sequence[StateUpdate]]

_BEFORE_A_PANEL = {LEADS_TO.format(node) for node in ("roster", "panel")}
"""A review's checkpoint has one of these channels if its judges are the next to read its answer."""


def with_consequences(
    supersteps: Supersteps, state: Json, stamp: Stamp, config: RunnableConfig
) -> Supersteps:
    """The updates, such that whatever they change is judged next, and has no result till then."""
    updates = [StateUpdate(*update) for step in supersteps for update in step]
    edits = {key: value for each in updates for key, value in _edits_in(each.values).items()}
    if stamp.blank is None or not edits:
        return supersteps
    node, blank = stamp.blank
    held, given = stamp.given_in(state), stamp.given_in(edits)

    if "stamp" in edits and not state.get("stamp"):  # a whole run, copied into an empty thread
        subject = edits["stamp"].get("subject", "")  # format 1 has none, and is checked on a resume
        if not given or subject in ("", stamp.write(given)["subject"]):
            again = stamp.redo(edits, edits)
            return [[again]] if again else supersteps

    if _has_new_input(edits, state, stamp):
        if config["configurable"].get("checkpoint_ns"):
            raise InputError(
                f"This graph gets its {' and '.join(given)} from the one around it, so the edit "
                "would be lost. Update the state of the outermost graph instead."
            )
        _check_input_is_alone(edits, state, stamp)
        if kept := state.get("stamp"):  # so that no answer to an old question is taken for a new
            blank = blank | {"stamp": kept | {"subject": None}}
        return [[StateUpdate(blank, node), StateUpdate(held | given, START)]]

    # The same input in another spelling mustn't replace the form that the nodes read.
    if again := stamp.redo(state, edits | held):
        return [[again]]
    if all(each.as_node in (None, node) and not _goes_on(each.values) for each in updates):
        _check_is_read(edits | held, state, stamp)
    return [[_with_input(update, held) for update in step] for step in supersteps]


def check_command(command: Command[Any], state: Json, stamp: Stamp) -> None:
    """Refuse an edit that no judge would see. Unlike `update_state`, it can't turn a run back."""
    edits = update_of(command)
    if stamp.blank is None or not edits or _goes_on(command):
        return
    if _has_new_input(edits, state, stamp):
        _check_input_is_alone(edits, state, stamp)
        return
    edits |= stamp.given_in(state)
    if stamp.redo(state, edits) and not _BEFORE_A_PANEL & state.keys():
        raise InputError(
            "At this step, no judge would see the edit. To have it judged, make it with "
            "update_state(config, {…}), and resume."
        )
    _check_is_read(edits, state, stamp)


def _edits_in(values: object) -> Mapping[str, Any]:
    if isinstance(values, Command):
        return update_of(values)
    return values if isinstance(values, Mapping) else {}


def _goes_on(values: object) -> bool:
    return isinstance(values, Command) and bool(values.goto)


def _has_new_input(edits: Json, state: Json, stamp: Stamp) -> bool:
    held, given = stamp.given_in(state), stamp.given_in(edits)
    return bool(given) and not (state.get("stamp") and stamp.read(held | given) == stamp.read(held))


def _check_input_is_alone(edits: Json, state: Json, stamp: Stamp) -> None:
    """A whole state that is written back brings the old run's answer, which is meant to go."""
    if "stamp" not in edits and stamp.redo(state, edits):
        raise InputError(
            f"A new {' or '.join(stamp.inputs)} starts the run again, so the rest of the edit "
            "would be lost. Make one edit, resume, and then make the other."
        )


def _check_is_read(edits: Json, state: Json, stamp: Stamp) -> None:
    """Whoever overwrites the result means to. Any other edit would leave the old one standing."""
    if not state.get(stamp.result) or edits.keys() & {stamp.result, "passed"}:
        return
    if changed := [key for key, value in edits.items() if value != state.get(key)]:
        raise InputError(
            f"This run has ended, so an edit of {', '.join(changed)} wouldn't change its result. "
            f"Give a new {' or '.join(stamp.inputs)}, or edit a checkpoint from before its end."
        )


def _with_input(update: StateUpdate, held: Json) -> StateUpdate:
    values, *rest = update
    if not (edits := _edits_in(values)):
        return update
    kept = {key: held.get(key, value) for key, value in edits.items()}
    return StateUpdate(replace(values, update=kept) if isinstance(values, Command) else kept, *rest)
