"""One call of a jury's graph: what its nodes share that no checkpoint may hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from opentelemetry.trace import Span

from jurygraph.juries.race import Race
from jurygraph.runtime.cutoff import CUTOFF_KEY, Cutoff, cutoff_in, earliest
from jurygraph.runtime.place import Place
from jurygraph.runtime.telemetry import span_of

_KEY = "__jurygraph_hearing"


@dataclass(frozen=True)
class Hearing:
    span: Span
    cutoff: Cutoff | None
    races: dict[str, Race] = field(default_factory=dict)
    """By the id of the checkpoint from which their seats start."""

    @staticmethod
    def current() -> "Hearing":
        """That of the node which is running."""
        found: Hearing = get_config()["configurable"][_KEY]
        return found


@contextmanager
def hearing(
    name: str, timeout: float | None, place: Place, given: RunnableConfig, around: RunnableConfig
) -> Iterator[RunnableConfig]:
    """The `given` config, with a new hearing in it. `around` is that of the enclosing node.

    The time starts anew at each call, so a pause for a person uses none. A jury that a judge's
    own code asks has no part in the outer one: it is cancelled along with that judge.
    """
    outer = around["configurable"].get(_KEY) if place.path else None
    inherited = cutoff_in(around) if place.path or place.in_review else None
    cutoff = earliest(Cutoff.after(timeout), inherited)
    name = place.path[-1] if place.path else name
    with span_of("jury", name, place.path, outer.span if outer else None) as span:
        ours = {_KEY: Hearing(span, cutoff), CUTOFF_KEY: cutoff}
        yield {**given, "configurable": {**given.get("configurable", {}), **ours}}
