"""What the phases of one deliberation share: its set-up, and the way to call a model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

from jurygraph.core.errors import Failure, Incomplete, InputError, SetupError
from jurygraph.core.judgment import Usage
from jurygraph.deliberation.forms import unbounded
from jurygraph.deliberation.record import Juror
from jurygraph.deliberation.request import read_request
from jurygraph.models.calling import Answer, Model
from jurygraph.models.reading import Form
from jurygraph.runtime.scope import Node, State, current, emit, entered
from jurygraph.runtime.stamps import Stamp

T = TypeVar("T")

SIZES = (3, 4, 5)


@dataclass(frozen=True)
class Chamber:
    """`seat` and `path` are set when the deliberation sits in a jury, as a judge."""

    models: Sequence[Model]
    size: int | None
    jurors: Sequence[Mapping[str, str]]
    personas: Mapping[str, str]
    lenses: Mapping[str, str]
    chasing_flips: int
    settings: State
    seat: str = ""
    path: tuple[str, ...] = ()

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp(
            settings=self.settings,
            models=self.models,
            inputs=("question", "options", "rubric", "evidence"),
            result="decision",
            read=read_request,
            recognises=_frames,
        )

    def node(self, phase: Callable[["Chamber", State], Awaitable[Any]]) -> Node:
        """A node that refuses a checkpoint which a different deliberation wrote."""

        @wraps(phase)
        async def step(state: State) -> Any:
            self.stamp.check(state["stamp"])
            return await phase(self, state)

        return Node(step)

    def emit(self, state: State, event: str, **fields: Any) -> None:
        where = {"path": list(self.path), "case": state.get("case_id")} if self.seat else {}
        emit(event, **fields, **where)

    def model_at(self, seat: int) -> Model:
        return self.models[(seat - 1) % len(self.models)]

    async def ask_juror(
        self, state: State, juror: Juror, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        return await self._ask(state, juror.name, self.model_at(juror.seat), messages, form)

    async def ask_foreman(
        self, state: State, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        """The first model is the foreman, and the next stands in if it fails."""
        spent = Usage()
        for model in self.models:
            try:
                value, usage = await self._ask(state, "foreman", model, messages, form)
                return Answer(value, spent + usage)
            except Failure as error:
                failure, spent = error, spent + spent_on(error)
                if failure.kind == "too_long":
                    break
        raise Failure(failure.kind, failure.message, usage=spent)

    async def _ask(
        self, state: State, who: str, model: Model, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        outer = current()
        seat = f"{outer.seat}{self.seat}/{who}/{state.get('rounds', 0)}"
        try:
            with entered(replace(outer, seat=seat, case_id=state.get("case_id"))):
                embedded = (await model.client()).embedded
                return await model.ask(messages, form if embedded else unbounded(form))
        except SetupError as error:
            raise SetupError(f"{who.capitalize()}: {error}") from None

    def give_up(self, state: State, what: str, failure: Failure) -> Exception:
        """The exception that ends a run without a decision. A judge makes a judgment of it."""
        message = f"{what}: {failure.message}"
        if self.seat:
            return Failure(failure.kind, message, usage=add_usage(state, spent_on(failure)))
        if failure.kind == "too_long":
            return InputError(f"The question and its evidence don't fit. {failure.message}")
        return Incomplete(message)


def _frames(state: State, request: State) -> bool:
    frame = state.get("frame") or {}
    given = {"asked": request["question"], "evidence": request["evidence"]}
    given |= {key: request[key] for key in ("options", "rubric") if request[key]}
    return all(frame.get(key) == value for key, value in given.items())


def spent_on(failure: Failure) -> Usage:
    return Usage.of(failure.fields.get("usage", {}))


def add_usage(state: State, usage: Usage) -> Usage:
    """The foreman's usage so far, and this."""
    return Usage.of(state.get("usage", {})) + usage
