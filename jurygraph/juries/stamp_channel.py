"""The channel that holds the stamp in a jury's graph."""

from collections.abc import Mapping
from typing import Any, Self

from langgraph.channels import LastValue

from jurygraph.core.values import Json
from jurygraph.juries.seats import node_name
from jurygraph.runtime.stamps import Stamp


class StampChannel(LastValue[Json]):
    """Refuses to load an unfinished run that may be waiting at a node that is gone.

    Nodes refuse all other changes. Here none would run, and LangGraph would call the run finished.
    """

    def __init__(self, own: Stamp) -> None:
        super().__init__(dict, "stamp")
        self.own = own

    def from_checkpoint(self, checkpoint: Any) -> Self:
        is_unfinished = isinstance(checkpoint, dict) and checkpoint and "ended" not in checkpoint
        if is_unfinished and _nodes(checkpoint["settings"]) - _nodes(self.own.settings):
            self.own.check(checkpoint)
        return LastValue(dict, self.key).from_checkpoint(checkpoint)  # type: ignore[return-value]


def _nodes(settings: Mapping[str, Any]) -> set[str]:
    nodes = {node_name(seat) for seat in settings.get("judges") or settings.get("stages") or ()}
    if settings.get("early_stop"):
        nodes.add("tally")
    return nodes
