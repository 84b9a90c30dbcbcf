"""`update_state` on one of our graphs.

Left to itself, LangGraph puts a new case beside the old one's votes and verdict, and for a run
that has ended, says that nothing is left to do.
"""

from collections.abc import Mapping, Sequence

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import StateUpdate

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.runtime.stamps import Stamp

Supersteps = Sequence[Sequence[StateUpdate]]


def with_consequences(
    supersteps: Supersteps, state: Json, stamp: Stamp, config: RunnableConfig
) -> Supersteps:
    """The updates, such that whatever they change is judged next, and has no result till then."""
    edits: Json = {}
    for step in supersteps:
        for values, *_ in step:
            edits |= values if isinstance(values, Mapping) else {}
    if stamp.blank is None or not edits or _is_an_import(edits, state):
        return supersteps

    held, given = stamp.given_in(state), stamp.given_in(edits)
    if given and not (state.get("stamp") and stamp.read(held | given) == stamp.read(held)):
        if config["configurable"].get("checkpoint_ns"):
            raise InputError(
                f"This graph gets its {' and '.join(given)} from the one around it, so the edit "
                "would be lost. Update the state of the outermost graph instead."
            )
        node, blank = stamp.blank
        if kept := state.get("stamp"):  # so that no answer to an old question is taken for a new
            blank = blank | {"stamp": kept | {"subject": None}}
        return [[StateUpdate(blank, node), StateUpdate(held | given, START)]]

    # The same input in another spelling mustn't replace the form that the nodes read.
    if update := stamp.redo(state, edits | held):
        return [[update]]
    return [[_with_input(update, held) for update in step] for step in supersteps]


def _is_an_import(edits: Json, state: Json) -> bool:
    """Whether a whole run is copied into an empty thread. Its stamp is checked on a resume."""
    return "stamp" in edits and not state.get("stamp")


def _with_input(update: StateUpdate, held: Json) -> StateUpdate:
    values, *rest = update
    if not isinstance(values, Mapping):
        return update
    return StateUpdate({key: held.get(key, value) for key, value in values.items()}, *rest)
