"""What judges, jurors and authors call: a model, and the backups that stand in for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from jurygraph.core.checks import Positive, Whole, checked
from jurygraph.core.errors import Failure, InputError, SetupError
from jurygraph.core.identity import BACKUPS
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.core.values import Json
from jurygraph.models.caching import Answer, StandIn
from jurygraph.models.clients import Client
from jurygraph.models.fallbacks import Fault, Handover, Outage, flattened
from jurygraph.models.faults import TransientFailure
from jurygraph.models.pricing import split_price
from jurygraph.models.reading import Form
from jurygraph.models.resolving import ModelLike
from jurygraph.models.single import SingleModel
from jurygraph.runtime import clock
from jurygraph.runtime.context import CallSite, RunContext

T = TypeVar("T")

Models = ModelLike | Sequence[ModelLike]
"""A model, or `[primary, backup, …]`."""
Work = Callable[[SingleModel, Handover | None], Awaitable[Answer[T]]]
"""All that one model is to do. It passes the handover on to each of its calls."""

_log = logging.getLogger("jurygraph")
_WARN_EVERY = 30.0


class Model:
    """Its methods raise `SetupError` for a bad key or name, and `Failure` for all else.

    `timeout` is for each try, and `retries` is how many more follow a transient error.
    """

    @checked
    def __init__(
        self, model: Models | None, *, timeout: Positive | None = None, retries: Whole = 3
    ) -> None:
        self._given: list[SingleModel] = []
        self._handovers: dict[SingleModel, Handover] = {}
        """The models that are called, in order."""
        for each in _listed(model):
            source, price = split_price(each)
            self._given.append(whole := SingleModel(source, price, timeout, retries))
            parts = list(flattened(source))
            singles = [whole]
            if len(parts) > 1:
                singles = [SingleModel(part, None, timeout, retries) for part, _ in parts]
                singles[0].price, singles[0].chain = price, whole
                whole.name = " or ".join(dict.fromkeys(single.name for single in singles))
            self._handovers |= zip(singles, (handover for _, handover in parts), strict=True)
        self.alternatives = tuple(self._handovers)
        primary, *backups = self._given
        self.name, self.settings = self.alternatives[0].name, primary.settings
        if backups:
            self.settings = self.settings | {BACKUPS: [each.settings for each in backups]}
        self.is_configurable = any(each.is_configurable for each in self._given)
        self._warned: dict[str, float] = {}

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that are part of this model."""
        return [function for each in self._given for function in each.functions]

    def choice(self, config: RunnableConfig) -> object:
        """What tells apart the models that a config may choose for a configurable one."""
        choices = [each.choice(config) for each in self._given]
        return choices if len(choices) > 1 else choices[0]

    async def client(self, run: RunContext) -> Client:
        """The first model that can be built. A missing extra or key shows here, before any call."""
        clients, faults = [], {}
        for model in self.alternatives:
            try:
                clients.append(await model.client(run))
            except SetupError as fault:
                faults[model] = fault
        if not clients:
            raise SetupError(_causes(faults))
        self._warn(faults)
        return clients[0]

    async def ask(
        self, site: CallSite, messages: Sequence[BaseMessage], form: Form[T]
    ) -> Answer[T]:
        """Have the form filled in."""
        return await self.first(
            site, messages, lambda model, handover: model.ask(site, messages, form, handover)
        )

    async def ask_each(
        self, site: CallSite, prompts: Sequence[Sequence[BaseMessage]], form: Form[T]
    ) -> list[Answer[T] | Failure]:
        """Side by side. All run to their end, so that one's fault loses no other's paid answer."""
        calls = (self.ask(site, messages, form) for messages in prompts)
        answers = []
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if not isinstance(outcome, Answer | Failure):
                raise outcome
            answers.append(outcome)
        return answers

    async def converse(
        self,
        site: CallSite,
        messages: Sequence[BaseMessage],
        *,
        tools: Sequence[BaseTool | Json] = (),
    ) -> Answer[AIMessage]:
        """The next message, which may call `tools`."""
        return await self.first(
            site,
            messages,
            lambda model, handover: model.converse(site, messages, handover, tools=tools),
        )

    async def first(
        self, site: CallSite, messages: Sequence[BaseMessage], work: Work[T]
    ) -> Answer[T]:
        """Have the work, which starts from these messages, done by the first model that can."""
        if len(self.alternatives) == 1:
            try:
                return await work(self.alternatives[0], None)
            except Failure as failure:
                _stop_if_down(site, {self.alternatives[0]: failure})
                raise

        stand_in = StandIn(site, self.settings, await self._keys_ahead(site.run), messages)
        if place := await stand_in.recall():
            # A model ahead of the stand-in may have answered since, in a run without it.
            for model in self.alternatives[: place + 1]:
                with suppress(Failure, SetupError):
                    answer = await work(model, Handover(unless_stored=True))
                    passed_over = self.alternatives[: self.alternatives.index(model)]
                    self._warn(dict.fromkeys(passed_over, f"{model.name} stood in for it before."))
                    return answer
        faults: dict[SingleModel, Fault] = {}
        spent = Usage()
        try:
            for model, handover in self._turns(faults):
                try:
                    answer = await work(model, handover)
                except (Failure, SetupError) as fault:
                    spent += spent_on(fault)
                    faults.pop(model, None)  # the latest comes last
                    faults[model] = fault
                    if not (handover or Handover()).at_last(fault):
                        break
                    continue
                faults.pop(model, None)
                self._warn(faults)
                await stand_in.keep(self.alternatives.index(model))
                return answer._replace(usage=spent + answer.usage)
            _stop_if_down(site, faults)
            raise _as_one(faults, spent)
        finally:
            faults.clear()  # their tracebacks hold this frame

    async def _keys_ahead(self, run: RunContext) -> list[str | None]:
        """Whom a backup stands in for. Settings don't show what a config or a variable chose."""
        keys = []
        for model in self.alternatives[:-1] if run.answers else ():
            with suppress(SetupError):
                keys.append((await model.client(run)).key())
        return keys

    def _turns(
        self, faults: dict[SingleModel, Fault]
    ) -> Iterator[tuple[SingleModel, Handover | None]]:
        """A model that gave way at once gets its retries after all, if no other answers."""
        *first, last = self.alternatives
        yield from ((model, self._handovers[model]) for model in first)
        yield last, None
        for model in first:
            fault = faults[model]
            may_pass = isinstance(fault, TransientFailure | Outage)
            if may_pass and self._handovers[model].at_once(fault):
                yield model, None

    def _warn(self, faults: Mapping[SingleModel, object]) -> None:
        for model, fault in faults.items():
            if clock.now() >= self._warned.get(model.name, 0):
                self._warned[model.name] = clock.now() + _WARN_EVERY
                _log.warning("Going on without the model %s: %s", model.name, fault)


def _listed(model: Models | None) -> Sequence[Any]:
    if not isinstance(model, list | tuple):
        return [model]
    if not model or any(each is None or isinstance(each, list | tuple) for each in model):
        raise InputError(
            "A list of models is [primary, backup, …]: it can't be empty, or hold None or a list."
        )
    return model


def _causes(faults: Mapping[SingleModel, Fault]) -> str:
    return " ".join(dict.fromkeys(map(str, faults.values())))


def _as_one(faults: dict[SingleModel, Fault], spent: Usage) -> Exception:
    """The last model's failure, with every model's cause. A run stops only if none is of use."""
    failures = [fault for fault in faults.values() if isinstance(fault, Failure)]
    if not failures:
        return SetupError(_causes(faults))
    return Failure(failures[-1].kind, _causes(faults), **failures[-1].fields | {"usage": spent})


def _stop_if_down(site: CallSite, faults: dict[SingleModel, Fault]) -> None:
    """End a data set run, whose other cases would err one by one."""
    failures = [fault for fault in faults.values() if isinstance(fault, Failure)]
    if site.run.meter and failures and all(isinstance(each, Outage) for each in failures):
        site.run.meter.stop(_causes(faults).rstrip("."))
