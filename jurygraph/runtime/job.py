"""What judging, deciding and reviewing share: a graph that can be compiled, run and resumed."""

import logging
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from jurygraph.core.checks import text, whole
from jurygraph.core.errors import Incomplete, InputError, unknown
from jurygraph.core.question import Paused, Question
from jurygraph.core.values import Json, Value, differences, plain
from jurygraph.runtime.bridge import block, in_thread
from jurygraph.runtime.concurrency import CallsInFlight
from jurygraph.runtime.context import RUN_KEY, RunContext, callers_own, run_in
from jurygraph.runtime.graphs import LIMITS, Builder, Graph
from jurygraph.runtime.nodes import run_graph
from jurygraph.runtime.place import Place
from jurygraph.runtime.resumable import Resumable
from jurygraph.runtime.stamps import Stamp, refuse_changes
from jurygraph.storage.backends import Saver
from jurygraph.storage.store import Run, Store, StoreLike, opened

R = TypeVar("R", bound=Value)


class Job(ABC, Generic[R]):
    """A graph whose runs can be kept in a store, paused and resumed."""

    _kind: ClassVar[str]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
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

    def compile(
        self, checkpointer: Saver | None = None, *, store: StoreLike | None = None
    ) -> Graph:
        """An ordinary LangGraph graph, with plain JSON in and out.

        With `store`, model answers are kept there and reused. A host app's store never is.
        """
        graph = self._compile(Place(), checkpointer)
        if store is None:
            return graph
        answers = store if isinstance(store, Store) else Store(store)
        return graph.with_config(configurable={RUN_KEY: RunContext(answers=answers)})

    def _compile(self, place: Place, checkpointer: Saver | None = None) -> Graph:
        graph = self._build(place).compile(checkpointer, name=self.name)
        return Resumable.of(graph, self._stamp(place)).with_config(LIMITS)

    @cached_property
    def _graph(self) -> Graph:
        return self.compile()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_graph"}

    def resume(
        self,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike,
    ) -> R:
        """Go on with a run that was paused or cut short. `answers` are by question id."""
        return self._run(None, config, store, run_id, answers)

    async def aresume(
        self,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        config: RunnableConfig | None = None,
        *,
        store: StoreLike,
    ) -> R:
        """The async twin of `resume`."""
        return await self._arun(None, config, store, run_id, answers)

    def _run(self, *request: Any) -> R:
        with _late_writes_unlogged():
            return block(self._arun(*request))

    async def _arun(self, given: Json | None, config: Any, store: Any, *rest: Any) -> R:
        async def off_loop(function: Any, *args: Any) -> Any:  # a store may be far away
            return function(*args) if store is None else await in_thread(function, *args)

        with ExitStack() as stack:
            attempt = await off_loop(
                stack.enter_context, self._attempt(given, config, store, *rest)
            )
            if attempt.output is None:
                attempt.output = await run_graph(attempt.graph, **attempt.arguments)
            result: R = await off_loop(self._conclude, attempt)
            return result

    @contextmanager
    def _attempt(
        self,
        given: Json | None,
        config: RunnableConfig | None,
        store: StoreLike | None,
        run_id: str | None,
        answers: Mapping[str, Any] | None = None,
    ) -> Iterator["_Attempt"]:
        if not isinstance(config, Mapping | None):
            raise InputError(
                f"config must be a mapping, not {config!r:.40}. A store goes in store=."
            )
        config = {**(config or {}), "recursion_limit": LIMITS["recursion_limit"]}
        if config.get("max_concurrency") is not None:
            whole("max_concurrency", config["max_concurrency"])
        if store is None:
            if run_id is not None:
                raise InputError('run_id needs a store to keep the run in: pass store="runs.db".')
            yield _Attempt(self._graph, {"input": given, "config": config})
            return
        run_id = new_run_id() if run_id is None else text("run_id", run_id)
        with opened(store) as kept, kept._guarded():
            run = self._find_run(kept, run_id, given, config)
            answered = _answers_to(run, answers, kept)
            if run.status == "incomplete":
                kept._clear(run_id)
            context = replace(
                run_in(config), answers=kept, run_id=run.id, in_flight=CallsInFlight()
            )
            # Keys of an enclosing graph are dropped: a stored run is a thread of its own.
            config["configurable"] = {**callers_own(config), "thread_id": run.id, RUN_KEY: context}
            graph = self._graph.copy({"checkpointer": kept.checkpointer})
            start: Any = None if kept.checkpointer.get_tuple(config) else run.input
            if answered:
                start = Command(resume=answered)
            if run.status != "done":
                run = kept._save(run, status="running", result=None)
            arguments = {"input": start, "config": config, "durability": "sync"}
            try:
                yield _Attempt(graph, arguments, kept, run, run.result)
            except BaseException as error:
                if not isinstance(error, Paused):
                    if run.status != "done":
                        with suppress(Incomplete):  # the store itself may be what failed
                            kept._save(run, status="stopped")
                    error.add_note(f"The run is kept in {kept.name} as {run.id!r}.")
                raise

    def _find_run(
        self, store: Store, run_id: str, given: Json | None, config: RunnableConfig
    ) -> Run:
        run = store.run(run_id) if given is None else store._find(run_id)
        settings = self._stamp(Place()).record(config)
        if run is None:
            return Run.of(
                {"id": run_id, "kind": self._kind, "name": self.name}
                | {"settings": settings, "input": given}
            )
        if run.kind != self._kind:
            raise InputError(f"Run {run_id!r} was started by `{run.kind}`. Go on with it there.")
        refuse_changes(run.settings, settings, f"Run {run_id!r}")
        if given is not None and (changes := differences(run.input, given)):
            raise InputError(
                f"Run {run_id!r} is about something else: {'; '.join(changes[:5])}. "
                "Use a new run_id."
            )
        return run.model_copy(update={"settings": settings})

    def _conclude(self, attempt: "_Attempt") -> R:
        output, store, run = attempt.output or {}, attempt.store, attempt.run
        if questions := questions_in(output):
            # Whoever answered those questions in the meantime may have ended the run.
            if store and run and store.run(run.id).status != "done":
                store._save(run, status="paused", questions=questions)
            raise Paused(run.id if run else None, questions)
        result = self._read(output)
        if store and run and run.status != "done":
            status = "done" if self._is_final(result) else "incomplete"
            store._save(run, status=status, result=output, questions=[])
        return result


@dataclass
class _Attempt:
    graph: Graph
    arguments: dict[str, Any]
    store: Store | None = None
    run: Run | None = None
    output: Json | None = None


@contextmanager
def _late_writes_unlogged() -> Iterator[None]:
    """When a node raises, LangGraph shuts its threads' pool, and then logs a long traceback for
    each sibling that ends later. The error that matters is the one that we raise."""

    def matters(record: logging.LogRecord) -> bool:
        return not (record.exc_info and "after shutdown" in str(record.exc_info[1]))

    logger = logging.getLogger("concurrent.futures")
    logger.addFilter(matters)
    try:
        yield
    finally:
        logger.removeFilter(matters)


def new_run_id() -> str:
    return uuid.uuid4().hex[:8]


def questions_in(output: Json) -> list[Question]:
    """What a graph's interrupts ask. An interrupt's value holds the fields of a `Question`."""
    found = []
    for pause in output.get("__interrupt__", ()):
        ours = isinstance(pause.value, dict) and {"judge", "text"} <= pause.value.keys()
        fields = pause.value if ours else {"judge": "interrupt", "text": str(pause.value)}
        found.append(Question.of({"id": pause.id, **fields}))
    return sorted(found, key=lambda question: question.judge)


def _answers_to(run: Run, answers: object, store: Store) -> dict[str, Any]:
    """Keep these answers, and give all that the run's open questions have got.

    The first answer to a question is final. So whoever goes on with the run, at the same time or
    after a crash, goes on with the same one.
    """
    waiting = [question.id for question in run.questions]
    if not isinstance(answers, Mapping | None):
        raise InputError(f"answers must map question ids ({', '.join(waiting)}) to answers.")
    given = {key: [plain(answer)] for key, answer in (answers or {}).items()}  # None is one too
    for key in given:
        if key not in waiting:
            stranger = unknown(f"question of run {run.id!r}:", key, waiting)
            is_closed = store._claimed(run.id, f"answer-{key}") is not None
            raise InputError(f"It is already answered. {stranger}") if is_closed else stranger
    for key in sorted(given):  # in one order, so that of two who give several, one wins
        if (first := store._claim(run.id, f"answer-{key}", given[key])) != given[key]:
            raise InputError(
                f"Question {key!r} of run {run.id!r} is already answered, with {first[0]!r:.80}, "
                "and that stands. For the result, call resume() without answers."
            )
    found = {key: store._claimed(run.id, f"answer-{key}") for key in waiting}
    return {key: answer[0] for key, answer in found.items() if answer is not None}
