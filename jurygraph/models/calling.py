"""The one path of every model call: stored answers, limits, deadline, retries and usage."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Generic, NamedTuple, TypeVar

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from jurygraph.core.checks import positive, whole
from jurygraph.core.errors import Failure, JurygraphError, SetupError
from jurygraph.core.identity import request_key
from jurygraph.core.judgment import Usage
from jurygraph.core.values import digest, fix_surrogates, plain
from jurygraph.models import resolving
from jurygraph.models.clients import Client, pool_for
from jurygraph.models.describing import describe_options
from jurygraph.models.faults import TransientFailure, interpret, is_stale_connection
from jurygraph.models.pricing import usage_of
from jurygraph.models.reading import Form, check_complete, read_reply
from jurygraph.models.resolving import Chat, ModelLike
from jurygraph.runtime.bridge import sync_or_async
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.scope import current

T = TypeVar("T")

FIRST_WAIT = 0.5
_TIMEOUT, _EMBEDDED_TIMEOUT = 120.0, 900.0
_MOST_STALE_CONNECTIONS = 1000
_quiet_until: dict[tuple[str, str | None], float] = {}
"""After a 429, when each model may be called again, by anyone in this process."""


class Answer(NamedTuple, Generic[T]):
    value: T
    usage: Usage


class Model:
    """A chat model as judges, jurors and authors call it.

    Its methods raise `SetupError` for a bad key or name, and `Failure` for all else.
    `timeout` is for each try, and `retries` is how many more follow a passing fault.
    """

    def __init__(
        self, model: ModelLike | None, *, timeout: float | None = None, retries: int = 3
    ) -> None:
        self._source = resolving.choose(model)
        self._timeout = None if timeout is None else positive("timeout", timeout)
        self._retries = whole("retries", retries, least=0)
        self.name = resolving.name_of(self._source)
        self._connect()
        self._described = self._from.description if isinstance(self._from, Client) else None
        self.is_configurable = bool(self._described and self._described.is_configurable)
        source: Any = self._source
        self.settings = self._described.settings if self._described else describe_options(source)

    def _connect(self) -> None:
        source = self._source
        self._from = pool_for(source) if isinstance(source, Mapping) else Client(source)

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that are part of this model."""
        parts = [] if isinstance(self._source, Mapping) else resolving.members(self._source)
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

    async def client(self) -> Client:
        """The model, built if need be. A missing extra or key shows here, before any call."""
        return self._from if isinstance(self._from, Client) else await self._from.client()

    async def ask(self, messages: Sequence[BaseMessage], form: Form[T]) -> Answer[T]:
        """Have the form filled in. A reply that can't be read is asked for once more."""

        async def fill_in(client: Client) -> Answer[Any]:
            sent, usage = list(messages), Usage()
            while True:
                reply = None
                try:
                    reply, used = await self._send_form(client, sent, form)
                    usage += used
                    return Answer(read_reply(reply, form, shown=messages[-1].text), usage)
                except Failure as failure:
                    said = _spelled_out(reply) if reply else ""
                    if failure.kind not in ("unreadable", "empty") or len(sent) > len(messages):
                        kept = {"model": self.name} | ({"reply": said} if reply else {})
                        raise Failure(
                            failure.kind, failure.message, usage=usage, metadata=kept
                        ) from None
                    again = f"{failure.message} Reply with one JSON object and nothing else."
                    sent += [AIMessage(said.strip() or "(nothing)"), HumanMessage(again)]

        fields, usage = await self._once(messages, form.id, fill_in, form.read)
        return Answer(form.read(fields), usage)

    async def converse(
        self, messages: Sequence[BaseMessage], *, tools: Sequence[Any] = (), prose: bool = True
    ) -> Answer[AIMessage]:
        """The model's next message, which may call `tools`. A cut-off one is a `Failure`.

        Without `prose`, the embedded model has to call one. Some hosted models refuse to be forced.
        """
        offered = [convert_to_openai_tool(tool) for tool in tools]

        async def speak(client: Client) -> Answer[Any]:
            chat: Any = client.plain()
            forced = {"tool_choice": "any"} if client.embedded and not prose else {}
            try:
                chat = chat.bind_tools(offered, **forced) if offered else chat
            except (AttributeError, NotImplementedError):
                raise SetupError(
                    f"The model {self.name} can't call tools. Use one that can."
                ) from None
            reply, usage = await self._send(client, chat, messages)
            try:
                check_complete(reply)
            except Failure as failure:
                raise Failure(failure.kind, failure.message, usage=usage) from None
            return Answer(plain(message_to_dict(reply)), usage)

        def read(kept: dict[str, Any]) -> Any:
            return messages_from_dict([kept])[0]

        def usable(kept: dict[str, Any]) -> None:
            check_complete(read(kept))
            if not (read(kept).text.strip() or read(kept).tool_calls):
                raise ValueError("An empty reply is an error, and errors are never reused.")

        kept, usage = await self._once(messages, offered, speak, usable)
        return Answer(read(kept), usage)

    async def _once(
        self,
        messages: Sequence[BaseMessage],
        shape: Any,
        fetch: Callable[[Client], Awaitable[Answer[Any]]],
        check: Callable[[Any], object],
    ) -> Answer[Any]:
        """The stored answer to this very request, or else a new one, stored as it arrives."""
        client, scope = await self.client(), current()
        if scope.answers is None:
            return await fetch(client)
        model = client.key()
        for_this_run = scope.volatile or model is None
        # What a model that can't be described said is like what code said: only a resume keeps it.
        model = model or f"{digest(self.settings)}{scope.attempt}?"
        said = [(each.type, each.content, getattr(each, "tool_calls", None)) for each in messages]
        request = request_key(model, said, shape, scope.seat, scope.case_id)
        if request is None or (for_this_run and scope.run_id is None):
            return await fetch(client)
        run = scope.run_id if for_this_run else None
        scope.asked[request] += 1
        key = f"{request}-{scope.asked[request]}"
        recall = scope.answers.recall

        async def stored() -> Answer[Any] | None:
            kept = await recall(key, run=run)
            if kept and kept["time"] >= scope.since and _passes(check, kept["answer"]):
                return Answer(kept["answer"], Usage.of(kept["usage"]))
            return None

        if answer := await stored():
            if scope.meter:
                scope.meter.record(answer.usage, reused=True)
            return answer
        with scope.halt.paying() if scope.halt else nullcontext():
            answer = await fetch(client)
            # A twin row or another process may have been quicker. Were its answer overwritten,
            # the next run would give it another verdict.
            if first := await stored():
                return first
            record = {"answer": answer.value, "usage": answer.usage.to_dict(), "time": time.time()}
            await scope.answers.keep(key, record, run=run)
        return answer

    async def _send_form(
        self, client: Client, messages: Sequence[BaseMessage], form: Form[Any]
    ) -> Answer[AIMessage]:
        if (structured := client.structured(form)) is not None:
            try:
                return await self._send(client, structured, messages)
            except Failure as failure:
                if failure.kind != "bad_request":
                    raise
        answer = await self._send(client, client.plain(), messages)
        client.refused.add(form.id)  # only now is it known that the schema was the trouble
        return answer

    async def _send(
        self, client: Client, chat: Chat, messages: Sequence[BaseMessage]
    ) -> Answer[AIMessage]:
        def wait(state: RetryCallState) -> float:
            fault: Any = state.outcome and state.outcome.exception()
            jitter = random.uniform(0.5, 1) * min(FIRST_WAIT * 2 ** (state.attempt_number - 1), 30)
            seconds: float = jitter if fault.wait is None else fault.wait + jitter / 4
            if fault.kind == "rate_limit":
                who = (self.name, client.endpoint)
                _quiet_until[who] = max(_quiet_until.get(who, 0), time.monotonic() + seconds)
            return seconds

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientFailure),
            stop=stop_after_attempt(self._retries + 1),
            wait=wait,
            reraise=True,
        )
        answer: Answer[AIMessage] = await retrying(self._try, client, chat, messages)
        return answer

    async def _try(
        self, client: Client, chat: Chat, messages: Sequence[BaseMessage]
    ) -> Answer[AIMessage]:
        meter = current().meter
        seconds = self._timeout or (_EMBEDDED_TIMEOUT if client.embedded else _TIMEOUT)
        async with client.ready():
            if (halt := current().halt) and halt.fault:
                raise halt.fault
            if meter:
                await meter.admit(self.name)
            while (
                left := _quiet_until.get((self.name, client.endpoint), 0) - time.monotonic()
            ) > 0:
                await asyncio.sleep(left)
            try:
                async with deadline(seconds, may_block=client.description.has_own_code) as clock:
                    reply = await _invoke(chat, messages, **client.arguments)
            except (GraphBubbleUp, JurygraphError):
                raise
            except Exception as error:
                if clock.expired:
                    late = f"{self.name} gave no reply within {seconds:g} s. Raise `timeout`."
                    raise TransientFailure("timeout", late) from None
                if (salvaged := _reply_in(error)) is None:
                    fault = interpret(error, self.name, client.secrets, client.key_variable)
                    if isinstance(fault, SetupError) and not isinstance(self._from, Client):
                        self._from.forget()
                    raise fault from None
                reply = salvaged
        usage = usage_of(reply, model=self.name, endpoint=client.endpoint, free=client.embedded)
        if meter:
            meter.record(usage, reused=False)
        return Answer(reply, usage)


async def _invoke(chat: Chat, messages: Sequence[BaseMessage], **arguments: Any) -> AIMessage:
    tries = 0
    while True:
        try:
            # The tag keeps judges' replies and rejected drafts out of a host app's message stream.
            reply = await sync_or_async(
                chat.invoke, chat.ainvoke, list(messages), {"tags": [TAG_NOSTREAM]}, **arguments
            )
        except Exception as error:
            if not is_stale_connection(error) or (tries := tries + 1) > _MOST_STALE_CONNECTIONS:
                raise
        else:
            return reply if isinstance(reply, AIMessage) else AIMessage(reply)


def _reply_in(error: Exception) -> AIMessage | None:
    """OpenAI's client raises on a cut-off structured reply, which was paid for all the same."""
    completion = getattr(error, "completion", None)
    if not (completion and completion.choices):
        return None
    choice, used = completion.choices[0], completion.usage
    return AIMessage(
        choice.message.content or "",
        response_metadata={"finish_reason": choice.finish_reason, "model_name": completion.model},
        usage_metadata=used
        and {
            "input_tokens": used.prompt_tokens,
            "output_tokens": used.completion_tokens,
            "total_tokens": used.total_tokens,
        },
    )


def _spelled_out(reply: AIMessage) -> str:
    calls = [str(call["args"]) for call in (*reply.tool_calls, *reply.invalid_tool_calls)]
    return fix_surrogates("\n".join(filter(None, [reply.text, *calls])))


def _passes(check: Callable[[Any], object], answer: Any) -> bool:
    try:
        check(answer)
    except (Failure, ValueError):
        return False
    return True
