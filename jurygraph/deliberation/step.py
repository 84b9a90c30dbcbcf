"""One run of one node: how a phase calls models, reports progress and gives up."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from typing import TypeVar

from langchain_core.messages import BaseMessage

from jurygraph.core.errors import Failure, Incomplete, InputError, RefusedResume, SetupError
from jurygraph.core.images import read_image
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.deliberation.forms import unbounded
from jurygraph.deliberation.reconsidering import has_another_frame
from jurygraph.deliberation.record import Frame, Juror
from jurygraph.deliberation.setup import Setup
from jurygraph.deliberation.state import Shared
from jurygraph.models.caching import Answer
from jurygraph.models.calling import Model
from jurygraph.models.fallbacks import Handover
from jurygraph.models.pictures import with_pictures
from jurygraph.models.reading import Form
from jurygraph.models.single import SingleModel
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import Node

T = TypeVar("T")
S = TypeVar("S", bound=Shared)


@dataclass(frozen=True)
class Step:
    setup: Setup
    site: CallSite
    rounds: int
    """How many rounds of deliberation are over."""
    pictures: Mapping[str, str]
    workspace: str | None

    def emit(self, event: str, **fields: object) -> None:
        if seat := self.setup.seat:
            fields |= {"path": list(seat.path), "case": self.site.case_id}
        self.site.run.emit(event, **fields)

    async def ask_juror(
        self, juror: Juror, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        return await self._ask(juror.name, self.setup.model_at(juror.seat), messages, form)

    async def ask_foreman(self, messages: Sequence[BaseMessage], form: Form[T]) -> Answer[T]:
        """The first model is the foreman, and the next stands in if it fails."""
        spent = Usage()
        for model in self.setup.models:
            try:
                answer = await self._ask("foreman", model, messages, form)
                return answer._replace(usage=spent + answer.usage)
            except Failure as error:
                failure = error
                spent += spent_on(error)
                if failure.kind == "too_long":
                    break
        raise Failure(failure.kind, failure.message, usage=spent)

    def checks_quotes(self, frame: Frame) -> bool:
        """Not beside pictures, whose words code can't read."""
        # A plain judge's prompts are frozen: users' stored answers and policies rest on them.
        is_plain = not (self.setup.investigates or frame.private)
        return not (self.pictures or (is_plain and (self.setup.seat or not frame.evidence)))

    def site_of(self, who: str) -> CallSite:
        in_jury = self.setup.seat.key if self.setup.seat else ""
        return replace(self.site, seat=f"{self.site.seat}{in_jury}/{who}/{self.rounds}")

    def with_pictures(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        images = {int(number): read_image(key) for number, key in self.pictures.items()}
        return [*messages[:-1], with_pictures(str(messages[-1].text), images)]

    async def _ask(
        self, who: str, model: Model, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        site, messages = self.site_of(who), self.with_pictures(messages)

        async def ask(single: SingleModel, handover: Handover | None) -> Answer[T]:
            is_embedded = (await single.client(site.run)).is_embedded
            return await single.ask(
                site, messages, form if is_embedded else unbounded(form), handover
            )

        with naming(who):
            return await model.first(site, messages, ask)

    def give_up(self, what: str, failure: Failure, *, spent_before: Usage) -> Exception:
        """The exception that ends a run without a decision. A judge makes a judgment of it."""
        message = f"{what}: {failure.message}"
        if self.setup.seat:
            return Failure(failure.kind, message, usage=spent_before + spent_on(failure))
        if failure.kind == "too_long":
            return InputError(f"The question and its evidence don't fit. {failure.message}")
        return Incomplete(message)


@contextmanager
def naming(who: str) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise SetupError(f"{who.capitalize()}: {error}") from None


def node(
    setup: Setup, phase: Callable[[S, Step], Awaitable[object]], *, check_stamp: bool = True
) -> Node:
    """A node or a router. It refuses a checkpoint that a different deliberation wrote."""

    @wraps(phase)
    async def run(state: S, site: CallSite) -> object:
        shared: Shared = state
        if check_stamp:
            setup.stamp.check(state["stamp"])
            if has_another_frame(shared):
                raise RefusedResume(
                    "The frame was edited after the jurors had voted on it. Start a new run, or "
                    "use reconsider()."
                )
        site = replace(site, case_id=shared.get("case_id"))
        rounds, pictures = shared.get("rounds", 0), shared.get("pictures", {})
        try:
            step = Step(setup, site, rounds, pictures, setup.workspace_for(shared))
            return await phase(state, step)
        except SetupError as error:
            raise await _after_calls_in_flight(error, setup, site) from None

    return Node(run)


async def _after_calls_in_flight(error: SetupError, setup: Setup, site: CallSite) -> Exception:
    """The fault that ends the run. Raised at once, it would cancel calls that are paid for."""
    seat, in_flight = setup.seat, site.run.in_flight
    if seat and seat.in_review:  # there it is one judge's error, and the others carry on
        return error
    if seat and seat.path:
        error = SetupError(f"Judge {'/'.join(seat.path)!r}: {error}")
    if in_flight is None or site.seat:  # a judge may catch the fault of a deliberation of its own
        return error
    return await in_flight.drain(error)
