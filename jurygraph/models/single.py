"""The one path of every model call: `cached`, then `retrying`, then `limited`, then the client."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp

from jurygraph.core.errors import Failure, JurygraphError, SetupError
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.models import resolving
from jurygraph.models.caching import Answer, Request, cached
from jurygraph.models.clients import Client
from jurygraph.models.describing import describe_options
from jurygraph.models.fallbacks import Handover
from jurygraph.models.faults import TransientFailure, check_reply, interpret, reply_in
from jurygraph.models.limiting import limited
from jurygraph.models.messages import as_json, from_json
from jurygraph.models.outages import Health
from jurygraph.models.pictures import check_seen, pictures_in
from jurygraph.models.pool import pool_for
from jurygraph.models.pricing import Price, usage_of
from jurygraph.models.providers import check_can_see
from jurygraph.models.reading import Form, check_complete, read_reply
from jurygraph.models.resolving import Chat, ModelLike
from jurygraph.models.retrying import retrying
from jurygraph.runtime import clock
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import CallSite, RunContext
from jurygraph.runtime.cutoff import cutoff_in
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.shared_loop import is_on_shared_loop

T = TypeVar("T")

_TIMEOUT, _EMBEDDED_TIMEOUT = 120.0, 900.0
_PROBE = (HumanMessage("Reply with OK."),)
_REFUSAL_HOLDS_FOR = 30.0


class SingleModel:
    """One chat model. A `handover` says that another stands ready, and when this one gives way."""

    def __init__(
        self, model: ModelLike | None, price: Price | None, timeout: float | None, retries: int
    ) -> None:
        self.source = resolving.choose(model)
        self.price = price
        self._timeout = None if timeout is None else float(timeout)
        self._retries = retries
        self.name = resolving.name_of(self.source)
        self._connect()
        self._described = self._from.description if isinstance(self._from, Client) else None
        self.is_configurable = bool(self._described and self._described.is_configurable)
        source: Any = self.source
        self.settings = self._described.settings if self._described else describe_options(source)
        self.chain: SingleModel | None = None
        """The `with_fallbacks` chain that this one heads. Its key is the one in format 1."""

    def _connect(self) -> None:
        source = self.source
        self._from = pool_for(source) if isinstance(source, Mapping) else Client(source, self.name)
        self._refusal: tuple[float, str] = (0, "")
        """Until when the last set-up fault holds, and what it was."""

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that are part of this model."""
        parts = [] if isinstance(self.source, Mapping) else resolving.members(self.source)
        lambdas = [each for each in parts if isinstance(each, RunnableLambda)]
        return [getattr(each, "func", None) or each.afunc for each in lambdas]

    def choice(self, config: RunnableConfig) -> dict[str, str]:
        """What tells apart the models that a config may choose for a configurable one."""
        return self._described.choice(config) if self._described else {}

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_from"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    async def client(self, run: RunContext) -> Client:
        """The model, built if need be. A missing extra or key shows here, before any call."""
        if isinstance(self._from, Client):
            return self._from
        is_runs_loop = run.dataset is not None and run.dataset.thread == threading.get_ident()
        return await self._from.client(for_many_calls=is_runs_loop or is_on_shared_loop())

    async def ask(
        self,
        site: CallSite,
        messages: Sequence[BaseMessage],
        form: Form[T],
        handover: Handover | None = None,
    ) -> Answer[T]:
        """Have the form filled in. A reply that can't be read is asked for once more."""
        client = await self.client(site.run)
        request = Request(*self._filed_under(client), messages, form.id, form.read)
        fetch = partial(self._fill_in, site, client, messages, form, handover)
        fields, usage, name = await cached(site, request, fetch)
        return Answer(form.read(fields), usage, name)

    async def converse(
        self,
        site: CallSite,
        messages: Sequence[BaseMessage],
        handover: Handover | None = None,
        *,
        tools: Sequence[BaseTool | Json] = (),
        prose: bool = True,
    ) -> Answer[AIMessage]:
        """The model's next message, which may call `tools`. A cut-off one is a `Failure`.

        Without `prose`, the embedded model has to call one. Some hosted models refuse to be forced.
        """
        client = await self.client(site.run)
        offered = [convert_to_openai_tool(tool) for tool in tools]

        async def speak() -> Answer[Json]:
            chat = client.with_tools(offered, must_call=client.is_embedded and not prose)
            reply, usage, _ = await self._send(site, client, chat, messages, handover)
            try:
                check_complete(reply)
            except Failure as failure:
                failure.fields = {"usage": usage}
                raise
            return Answer(as_json(reply), usage, self.name)

        request = Request(*self._filed_under(client), messages, offered, _check_reusable)
        kept, usage, name = await cached(site, request, speak)
        return Answer(from_json(kept), usage, name)

    def _filed_under(self, client: Client) -> tuple[str, Callable[[], str | None], Json]:
        if self.chain and isinstance(self.chain._from, Client):
            return self.chain.name, self.chain._from.key, self.chain.settings
        return self.name, client.key, self.settings

    async def _fill_in(
        self,
        site: CallSite,
        client: Client,
        messages: Sequence[BaseMessage],
        form: Form[T],
        handover: Handover | None,
    ) -> Answer[Json]:
        sent, usage = list(messages), Usage()
        while True:
            reply = None
            try:
                reply, used, _ = await self._send_form(site, client, sent, form, handover)
                usage += used
                return Answer(read_reply(reply, form, shown=messages[-1].text), usage, self.name)
            except Failure as failure:
                usage += spent_on(failure)
                said = _spelled_out(reply) if reply else ""
                has_asked_again = len(sent) > len(messages)
                if has_asked_again or failure.kind not in ("unreadable", "empty"):
                    metadata = {"model": self.name} | ({"reply": said} if reply else {})
                    failure.fields = {"usage": usage, "metadata": metadata}
                    raise
                again = f"{failure.message} Reply with one JSON object and nothing else."
                sent += [AIMessage(said.strip() or "(nothing)"), HumanMessage(again)]

    async def _send_form(
        self,
        site: CallSite,
        client: Client,
        messages: Sequence[BaseMessage],
        form: Form[T],
        handover: Handover | None,
    ) -> Answer[AIMessage]:
        if (structured := client.structured(form)) is not None:
            try:
                return await self._send(site, client, structured, messages, handover)
            except Failure as failure:
                if failure.kind != "bad_request":
                    raise
        answer = await self._send(site, client, client.plain(), messages, handover)
        client.refused.add(form.id)  # only now is it known that the schema was the trouble
        return answer

    async def _send(
        self,
        site: CallSite,
        client: Client,
        chat: Chat,
        messages: Sequence[BaseMessage],
        handover: Handover | None,
    ) -> Answer[AIMessage]:
        if handover and handover.unless_stored:
            raise Failure("model", f"{self.name} has no stored answer.")
        if handover and handover.handled is None and clock.now() < self._refusal[0]:
            raise SetupError(self._refusal[1])
        if has_pictures := bool(pictures_in(messages)):
            await in_thread(check_can_see, chat, self.name, messages)
        seconds = self._timeout or (_EMBEDDED_TIMEOUT if client.is_embedded else _TIMEOUT)
        health, spent = Health(client, site.run, seconds), Usage()

        async def probe(admitted: CallSite) -> None:
            async with limited(admitted, client) as admitted:
                answer = await self._invoke(admitted, client, client.plain(), _PROBE, seconds)
            check_reply(answer.value, self.name, client.secrets)

        async def hold(admitted: CallSite) -> None:
            await health.wait_until_up(partial(probe, admitted), self._retries, handover)

        async def attempt() -> Answer[AIMessage]:
            nonlocal spent
            async with limited(site, client, hold) as admitted:
                answer = await self._invoke(admitted, client, chat, messages, seconds)
            spent += answer.usage  # a reply that failed midway is billed too
            check_reply(answer.value, self.name, client.secrets)
            if has_pictures:
                check_seen(answer.value, self.name)
                # A server that was too busy to say before is up now.
                await in_thread(check_can_see, chat, self.name, messages)
            return answer._replace(usage=spent)

        try:
            return await retrying(attempt, health, self._retries, handover)
        except Failure as failure:
            failure.fields = {"usage": spent}
            raise

    async def _invoke(
        self,
        site: CallSite,
        client: Client,
        chat: Chat,
        messages: Sequence[BaseMessage],
        seconds: float,
    ) -> Answer[AIMessage]:
        """One try under its deadline, with whatever the client raises turned into our own."""
        cutoff = cutoff_in(var_child_runnable_config.get() or {})
        wanted_for = min(seconds, cutoff.left + 0.1) if cutoff else seconds
        try:
            async with deadline(seconds, may_block=client.description.has_own_code) as limit:
                with site.under(limit).entered():
                    reply = await client.invoke(chat, messages, wanted_for)
        except (GraphBubbleUp, JurygraphError, Failure):
            raise
        except Exception as error:
            if limit.expired:
                late = f"{self.name} gave no reply within {seconds:g} s. Raise `timeout`."
                raise TransientFailure("timeout", late) from None
            if (cut_off := reply_in(error)) is None:
                raise self._fault(error, client) from None
            reply = cut_off
        usage = usage_of(reply, client, self.price)
        if site.run.meter:
            site.run.meter.record(usage, reused=False)
        return Answer(reply, usage, self.name)

    def _fault(self, error: Exception, client: Client) -> Exception:
        fault = interpret(error, self.name, client.secrets, client.key_variable)
        if isinstance(fault, Failure | SetupError):
            fault.raised = type(error)
        if isinstance(fault, SetupError) and not self.is_configurable:
            self._refusal = (clock.now() + _REFUSAL_HOLDS_FOR, str(fault))
            if not isinstance(self._from, Client):
                self._from.forget()
        return fault


def _check_reusable(kept: Json) -> None:
    reply = from_json(kept)
    check_complete(reply)
    if not (reply.text.strip() or reply.tool_calls):
        raise ValueError("An empty reply is an error, and errors are never reused.")


def _spelled_out(reply: AIMessage) -> str:
    calls = [str(call["args"]) for call in (*reply.tool_calls, *reply.invalid_tool_calls)]
    return fix_surrogates("\n".join(filter(None, [reply.text, *calls])))
