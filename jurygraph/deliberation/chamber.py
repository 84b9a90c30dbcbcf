"""What the phases of one deliberation share: its set-up, and the way to call a model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

from jurygraph.core.errors import Failure, Incomplete, InputError, SetupError
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.deliberation.forms import unbounded
from jurygraph.deliberation.record import Juror
from jurygraph.deliberation.request import read_request
from jurygraph.models.caching import Answer
from jurygraph.models.calling import Model
from jurygraph.models.reading import Form
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import Node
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
    settings: Json
    seat: str = ""
    path: tuple[str, ...] = ()
    site: CallSite = field(default_factory=CallSite)
    """Set for the node that is running."""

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

    def node(self, phase: Callable[["Chamber", Json], Awaitable[Any]]) -> Node:
        """A node that refuses a checkpoint which a different deliberation wrote."""

        @wraps(phase)
        async def step(state: Json, site: CallSite) -> Any:
            self.stamp.check(state["stamp"])
            return await phase(self.at(site), state)

        return Node(step)

    def at(self, site: CallSite) -> "Chamber":
        here = replace(self, site=site)
        vars(here)["stamp"] = self.stamp
        return here

    def emit(self, state: Json, event: str, **fields: Any) -> None:
        where = {"path": list(self.path), "case": state.get("case_id")} if self.seat else {}
        self.site.run.emit(event, **fields, **where)

    def model_at(self, seat: int) -> Model:
        return self.models[(seat - 1) % len(self.models)]

    async def ask_juror(
        self, state: Json, juror: Juror, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        return await self._ask(state, juror.name, self.model_at(juror.seat), messages, form)

    async def ask_foreman(
        self, state: Json, messages: Sequence[BaseMessage], form: Form[T]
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
        self, state: Json, who: str, model: Model, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        seat = f"{self.site.seat}{self.seat}/{who}/{state.get('rounds', 0)}"
        site = replace(self.site, seat=seat, case_id=state.get("case_id"))
        try:
            embedded = (await model.client(site.run)).is_embedded
            return await model.ask(site, messages, form if embedded else unbounded(form))
        except SetupError as error:
            raise SetupError(f"{who.capitalize()}: {error}") from None

    def give_up(self, state: Json, what: str, failure: Failure) -> Exception:
        """The exception that ends a run without a decision. A judge makes a judgment of it."""
        message = f"{what}: {failure.message}"
        if self.seat:
            return Failure(failure.kind, message, usage=add_usage(state, spent_on(failure)))
        if failure.kind == "too_long":
            return InputError(f"The question and its evidence don't fit. {failure.message}")
        return Incomplete(message)


def _frames(state: Json, request: Json) -> bool:
    frame = state.get("frame") or {}
    given = {"asked": request["question"], "evidence": request["evidence"]}
    given |= {key: request[key] for key in ("options", "rubric") if request[key]}
    return all(frame.get(key) == value for key, value in given.items())


def spent_on(failure: Failure) -> Usage:
    return Usage.of(failure.fields.get("usage", {}))


def add_usage(state: Json, usage: Usage) -> Usage:
    """The foreman's usage so far, and this."""
    return Usage.of(state.get("usage", {})) + usage
