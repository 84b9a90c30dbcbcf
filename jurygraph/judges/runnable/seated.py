"""What a graph or a runnable in a seat is given, and how its ruling is read."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import Interrupt
from pydantic import BaseModel

from jurygraph.core.case import Case
from jurygraph.core.closures import words_in
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment, read_judgment, to_judgment
from jurygraph.core.values import Json
from jurygraph.judges.runnable.outline import Outline, is_a_model
from jurygraph.models.resolving import innermost
from jurygraph.runtime.bridge import current_bridge
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import call

_RULING = "verdict"
_JUDGED = ("case", "output", "messages", "workspace")
"""A graph that is given none of these would rule on nothing."""


class SeatedRunnable:
    """It is described once, as it is seated, since its parts may keep counts and logs."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        steps = _steps_of(runnable)
        if is_a_model(steps[0]) or is_a_model(steps[-1]):
            raise InputError(
                "A chat model is not a judge. Seat LLMJudge(criteria, model=…), or a chain with "
                "a prompt before the model and a step after it that returns a bool or a score."
            )
        self._takes = _input_keys(steps[0])
        _check_output(steps[-1])

        outline = Outline(runnable)
        graphs = [part for part in outline.runnables if isinstance(part, Pregel)]
        for graph in graphs:
            _check_compiled(graph)
        self.code, self.functions = outline.code, outline.functions
        self.words = {*(self._takes or ()), *(w for f in self.functions for w in words_in(f))}
        self.graph = next((each for each in graphs if isinstance(each, CompiledStateGraph)), None)
        if isinstance(runnable, Pregel) and runnable.checkpointer:
            runnable = runnable.copy({"checkpointer": None})  # its thread would hold an old verdict
        self._runnable = runnable
        self._is_async = any(map(_is_only_async, outline.runnables))

    @property
    def name(self) -> str:
        config = getattr(self._runnable, "config", None) or {}
        name = config.get("run_name") or getattr(self._runnable, "name", None)
        if name in (None, "LangGraph"):
            return "graph" if self.graph else "runnable"
        return str(name)

    async def rule(self, case: Case) -> Judgment:
        is_sync = current_bridge() is not None and not self._is_async
        invoke = self._runnable.invoke if is_sync else self._runnable.ainvoke
        site = CallSite.current()
        try:
            return _ruling_in(await call(site, invoke, self._input(case)))
        except GraphInterrupt as pause:
            if site.run.dataset and not all(map(_is_a_human_judges, pause.args[0])):
                raise InputError(
                    "A data set run keeps no checkpoints, so this graph's interrupt() could never "
                    "be answered. Seat a HumanJudge for the question, or judge with `vote`."
                ) from None
            raise

    def _input(self, case: Case) -> Json:
        # A field that the case lacks is left out, or a prompt would show it as "None".
        fields = {key: value for key, value in case.to_dict().items() if value is not None}
        given = fields | {"case": fields}
        if self._takes is None:
            return given
        given = {key: value for key, value in given.items() if key in self._takes}
        if not any(given.get(key) not in (None, []) for key in _JUDGED):
            wanted = " or ".join(key for key in _JUDGED if key in self._takes)
            raise Failure("missing_field", f"The graph reads the {wanted}, and the case has none.")
        return given


def _steps_of(runnable: Runnable[Any, Any]) -> list[Runnable[Any, Any]]:
    runnable = innermost(runnable)
    if isinstance(runnable, RunnableWithFallbacks):
        return _steps_of(runnable.runnable)
    if isinstance(runnable, RunnableSequence):
        return [inner for step in runnable.steps for inner in _steps_of(step)]
    return [runnable]


def _input_keys(step: Runnable[Any, Any]) -> set[str] | None:
    """Those that a graph declares. None if it may take any."""
    if not isinstance(step, CompiledStateGraph):
        return None
    keys = set(step.builder.schemas[step.builder.input_schema])
    if "__root__" in keys:  # its state is a plain dict
        return None
    if not keys.intersection(_JUDGED):
        raise InputError(
            f'This graph would never see the case: its input has {sorted(keys)}. Add "output" or '
            '"case" to its state, or put a step before it: (lambda case: {…}) | graph.'
        )
    return keys


def _check_output(step: Runnable[Any, Any]) -> None:
    keys = step.output_channels if isinstance(step, CompiledStateGraph) else ""
    if not isinstance(keys, str) and _RULING not in keys:
        raise InputError(
            f'This graph gives no ruling: its output has {sorted(keys)}. Add "{_RULING}" to its '
            "state, or put a step after it: graph | (lambda state: …)."
        )


def _check_compiled(graph: Pregel[Any, Any, Any, Any]) -> None:
    if graph.checkpointer is True:
        raise InputError(
            "A graph with checkpointer=True would carry one case's verdict over to the next. "
            "Compile it without: it shares the jury's checkpointer."
        )
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise InputError(
            "A graph that stops at a breakpoint would rule with half its work done. Compile it "
            "without interrupt_before and interrupt_after, and call interrupt() in a node."
        )


def _is_only_async(part: Runnable[Any, Any]) -> bool:
    """Whether it wraps an async function that has no sync twin, as a node, a lambda or a tool."""
    own = vars(part)
    return bool(own.get("afunc") or own.get("coroutine")) and not own.get("func")


def _is_a_human_judges(pause: Interrupt) -> bool:
    """Its answer is kept in the store, under the id that it gives."""
    return isinstance(pause.value, dict) and {"id", "judge", "text"} <= pause.value.keys()


def _ruling_in(output: Any) -> Judgment:
    """What a function judge may return, or a state that has that or a status as its `verdict`."""
    if isinstance(output, Judgment):
        return output
    if isinstance(output, BaseModel) or is_dataclass(output):
        output = vars(output)
    if not isinstance(output, Mapping):
        return to_judgment(output)
    if "__interrupt__" in output:
        raise InputError("A graph needs a jury to pause: Jury([graph]).")
    ruling = output.get(_RULING)
    if ruling is None:
        raise Failure(
            "bad_result",
            f'Returned no "{_RULING}", only {list(output)!r:.120}. Set it to a bool, a score from '
            '0 to 1, "pass", "fail", "abstain" or a Judgment.',
        )
    if isinstance(ruling, Mapping):
        judgment = read_judgment(ruling)
    elif isinstance(ruling, str) and ruling in ("pass", "fail", "abstain"):
        judgment = Judgment.of({"status": ruling})
    else:
        judgment = to_judgment(ruling)
    reasoning = output.get("reasoning")
    if isinstance(reasoning, str) and not judgment.reasoning:
        return judgment.of(dict(judgment) | {"reasoning": reasoning})
    return judgment
