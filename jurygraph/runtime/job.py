"""What judging, deciding and reviewing share: a graph that can be compiled, run and resumed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from jurygraph.core.checks import NonBlank, PositiveWhole, check, checked
from jurygraph.core.errors import InputError
from jurygraph.core.question import Paused, Question
from jurygraph.core.values import Json, Value, differences
from jurygraph.runtime.bridge import block, in_thread
from jurygraph.runtime.concurrency import CallsInFlight
from jurygraph.runtime.context import RUN_KEY, RunContext, callers_own, run_in
from jurygraph.runtime.graphs import Builder, Graph
from jurygraph.runtime.lifecycle import opened, record_stop
from jurygraph.runtime.nodes import run_graph
from jurygraph.runtime.place import OnChange, Place
from jurygraph.runtime.resumable import Resumable
from jurygraph.runtime.stamps import Stamp, of_another_name, refuse_changes
from jurygraph.storage.backends import Saver
from jurygraph.storage.run_log import Run, RunLog, image_keys, new_run_id
from jurygraph.storage.store import Store, StoreLike

R = TypeVar("R", bound=Value)

_CACHED = ("_graph", "_picking")
"""Built when first used, and no part of a copy or a pickle."""


class Job(ABC, Generic[R]):
    """A graph whose runs can be kept in a store, paused and resumed."""

    _kind: ClassVar[str]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def settings(self) -> Json:
        """All that shapes the outcome, as plain JSON."""

    @abstractmethod
    def _stamp(self, place: Place) -> Stamp:
        """How a checkpoint says what it is about."""

    @abstractmethod
    def _build(self, place: Place) -> Builder:
        """The nodes and edges."""

    @abstractmethod
    def _read(self, output: Json) -> R:
        """The result in the graph's output."""

    def _is_final(self, result: R) -> bool:
        """False for a result that the same call should try again rather than hand back."""
        return True

    def _each_call(
        self, place: Place, given: RunnableConfig, around: RunnableConfig
    ) -> AbstractContextManager[RunnableConfig]:
        """Lasts as long as one call of the graph, and gives the config for that call."""
        return nullcontext(given)

    @checked
    def compile(
        self,
        checkpointer: Saver | None = None,
        *,
        store: StoreLike | None = None,
        on_change: OnChange = "refuse",
    ) -> Graph:
        """An ordinary LangGraph graph, with plain JSON in and out.

        With `store`, model answers are kept there and reused. A host app's store never is.
        `on_change` is as for `resume`.
        """
        graph = self._compile(Place(on_change=on_change), checkpointer)
        if store is None:
            return graph
        if not isinstance(store, Store):
            store = Store(store)
        return graph.with_config(configurable={RUN_KEY: RunContext(answers=store.answers)})

    def _compile(self, place: Place, checkpointer: Saver | None = None) -> Graph:
        graph = self._build(place).compile(checkpointer, name=self.name)
        return Resumable.of(graph, self._stamp(place), partial(self._each_call, place))

    @cached_property
    def _graph(self) -> Graph:
        return self.compile()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _CACHED}

    @checked
    def resume(
        self,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike,
        on_change: OnChange = "refuse",
    ) -> R:
        """Resume a run that was paused or cut short. `answers` are by question id.

        If the judges have changed since, it is refused. With `on_change="rejudge"`, the changed
        seats are asked again, and the other votes and people's answers stand.
        """
        return self._run(None, config, store, run_id, answers, on_change)

    async def aresume(
        self,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike,
        on_change: OnChange = "refuse",
    ) -> R:
        """The async twin of `resume`."""
        check("on_change", on_change, OnChange)
        return await self._arun(None, config, store, run_id, answers, on_change)

    def _run(
        self,
        given: Json | None,
        config: RunnableConfig | None,
        store: StoreLike | None,
        run_id: str | None,
        answers: Mapping[str, object] | None = None,
        on_change: OnChange = "refuse",
    ) -> R:
        if store is not None and run_id is None:
            run_id = new_run_id()
        try:
            return block(self._arun(given, config, store, run_id, answers, on_change))
        except KeyboardInterrupt as interrupt:
            # Ctrl-C is raised in this thread, where the run can't add its note.
            if store is not None and not hasattr(interrupt, "__notes__"):
                interrupt.add_note(f"The run is kept in its store as {run_id!r}.")
            raise

    async def _arun(
        self,
        given: Json | None,
        config: RunnableConfig | None,
        store: StoreLike | None,
        run_id: str | None,
        answers: Mapping[str, object] | None = None,
        on_change: OnChange = "refuse",
    ) -> R:
        """Run the graph on what is `given`. With None, resume a stored run."""
        config = _checked(config)
        if store is None:
            if run_id is not None:
                raise InputError('run_id needs a store to keep the run in: pass store="runs.db".')
            output = await run_graph(self._graph, given, config)
            if questions := questions_in(output):
                raise Paused(None, questions)
            return self._read(output)

        run_id = new_run_id() if run_id is None else check("run_id", run_id, NonBlank)
        graph = self._graph if on_change == "refuse" else self.compile(on_change=on_change)
        async with opened(store) as kept:
            settings = await in_thread(lambda: self._stamp(Place()).record(config))
            begun, answered = await in_thread(
                self._begin, kept.log, run_id, given, settings, answers, on_change
            )
            if begun.result is not None:
                return self._read(begun.result)
            try:
                with kept.backend.reporting_faults():
                    run = begun.model_copy(update={"settings": settings})
                    run = await self._advance(graph, kept, run, config, answered, bool(answers))
            except (Exception, asyncio.CancelledError, KeyboardInterrupt, SystemExit) as error:
                run = await record_stop(kept, begun, error)
                # Another caller may have finished it, and deleted the checkpoints under this one.
                if not (run.status == "done" and isinstance(error, Exception)):
                    error.add_note(f"The run is kept in {kept.name} as {run.id!r}.")
                    raise
        # Meanwhile, the run may have been deleted and its id given to another.
        self._refuse_another(run, settings, begun.input)
        if run.result is None:
            raise Paused(run.id, run.questions)
        return self._read(run.result)

    def _begin(
        self,
        log: RunLog,
        run_id: str,
        given: Json | None,
        settings: Json,
        answers: Mapping[str, object] | None,
        on_change: OnChange,
    ) -> tuple[Run, Json]:
        """Record the run as running. Return it, and the answers to its open questions."""
        if given is None:
            run = log.get(run_id)
        else:
            about = {"id": run_id, "kind": self._kind, "name": self.name}
            run = log.find_or_add(Run.of({**about, "settings": settings, "input": given}))
        is_taken_over = on_change == "rejudge" and run.status != "done"
        self._refuse_another(run, None if is_taken_over else settings, given)
        if not is_taken_over:  # else the graph may yet refuse
            run = run.model_copy(update={"settings": settings})
        if not isinstance(answers, Mapping | None):
            waiting = ", ".join(question.id for question in run.questions)
            raise InputError(f"answers must map question ids ({waiting}) to answers.")
        answered = log.answer(run, answers or {})
        if run.status == "incomplete":
            run = log.restart(run)
        elif run.status != "done":
            run = log.begin(run)
        log.images.keep(image_keys(given or {}))
        return run, answered

    def _refuse_another(self, run: Run, settings: Json | None, given: Json | None) -> None:
        """A run's id belongs to one job and one input. Without `settings`, its name must do."""
        if run.kind != self._kind:
            raise InputError(f"Run {run.id!r} was started by `{run.kind}`. Resume it there.")
        if settings is not None:
            refuse_changes(run.settings, settings, f"Run {run.id!r}")
        elif run.name != self.name:
            raise of_another_name(f"Run {run.id!r}", run.name, self.name)
        if given is not None and (changes := differences(run.input, given)):
            raise InputError(
                f"Run {run.id!r} is about something else: {'; '.join(changes[:5])}. "
                "Use a new run_id."
            )

    async def _advance(
        self,
        graph: Graph,
        store: Store,
        run: Run,
        config: RunnableConfig,
        answered: Json,
        is_answering: bool,
    ) -> Run:
        """Run the graph from where it stands, and record the pause or the end that it comes to."""
        context = replace(
            run_in(config), answers=store.answers, run_id=run.id, in_flight=CallsInFlight()
        )
        # Keys of an enclosing graph are dropped: a stored run is a thread of its own.
        configurable = {**callers_own(config), "thread_id": run.id, RUN_KEY: context}
        config = {**config, "configurable": configurable}
        graph = graph.copy({"checkpointer": store.checkpointer})
        start: Json | Command[str] | None = run.input
        if await in_thread(store.checkpointer.get_tuple, config):
            start = Command(resume=answered) if answered else None
        elif is_answering:
            raise _lost_checkpoints(run)
        keys = image_keys(run.input)
        _held = await in_thread(store.log.images.load, keys) if keys else []
        output = await run_graph(graph, start, config, durability="sync")
        if questions := questions_in(output):
            return await in_thread(store.log.pause, run, questions)
        is_final = self._is_final(self._read(output))
        return await in_thread(store.log.finish, run, output, is_final=is_final)


def _checked(config: RunnableConfig | None) -> RunnableConfig:
    if not isinstance(config, Mapping | None):
        raise InputError(f"config must be a mapping, not {config!r:.40}. A store goes in store=.")
    config = config or {}
    if config.get("max_concurrency") is not None:
        check("max_concurrency", config["max_concurrency"], PositiveWhole)
    return config


def _lost_checkpoints(run: Run) -> InputError:
    return InputError(
        f"Run {run.id!r} has no checkpoints to resume from. With a BaseStore alone, they last only "
        "as long as the process: pass Store(base_store, checkpointer=…) to keep them. To start "
        "this run over and be asked again, call resume() without answers."
    )


def questions_in(output: Json) -> list[Question]:
    """What a graph's interrupts ask. An interrupt's value holds the fields of a `Question`."""
    found = []
    for pause in output.get("__interrupt__", ()):
        ours = isinstance(pause.value, dict) and {"judge", "text"} <= pause.value.keys()
        fields = pause.value if ours else {"judge": "interrupt", "text": str(pause.value)}
        found.append(Question.of({"id": pause.id, **fields}))
    return sorted(found, key=lambda question: question.judge)
