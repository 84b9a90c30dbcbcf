"""The embedded model as a LangChain chat model."""

import asyncio
import json
import queue
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelInvalidRequestError,
    OutputParserException,
)
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda, RunnableMap, RunnablePassthrough
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field, field_validator

from jurygraph.core.errors import unknown
from jurygraph.models.local import protocol
from jurygraph.models.local.engine import Engine, Event, load
from jurygraph.models.local.fetch import DEFAULT

_REPEAT_TEMPERATURE = 0.7


class ChatLocal(BaseChatModel):
    """A chat model that runs in this process, on llama.cpp. It needs the extra `local`.

    Making one costs nothing: the model is fetched and loaded by `prepare`, or at the first call.
    """

    model_config = ConfigDict(extra="forbid")

    model: str = DEFAULT
    """A GGUF file's path, `owner/repo/file.gguf`, or `owner/repo` of a SmolLM2 model."""
    temperature: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """By default a prompt gets the likeliest reply, and fresh samples if it is asked again."""
    max_tokens: int = Field(default=1024, gt=0)
    """The longest reply."""
    context_size: int = Field(default=8192, gt=0)
    """The tokens that a prompt and its reply may take together."""

    is_embedded: ClassVar[bool] = True

    @field_validator("model")
    @classmethod
    def _default_if_blank(cls, model: str) -> str:
        return model.strip() or DEFAULT

    @property
    def _llm_type(self) -> str:
        return "jurygraph-local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        params = self.model_dump(include={"model", "temperature", "max_tokens", "context_size"})
        # Another file under the same name is another model.
        with suppress(OSError, ValueError, RuntimeError):
            stat = Path(self.model).expanduser().stat()
            params["file"] = f"{stat.st_size}-{stat.st_mtime_ns}"
        return params

    def prepare(self) -> None:
        """Download, convert and load the model, unless this process has done so already."""
        load(self.model, self.context_size)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: dict[str, Any] | str | bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools, one call a reply. `tool_choice` is "auto", "any", "none" or a name."""
        specs = [convert_to_openai_tool(tool) for tool in tools]
        _offer(specs, tool_choice)
        return self.bind(tools=specs, tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Hold the reply to a JSON Schema or a pydantic class. Describe it in the prompt too.

        Other providers' options, such as `method` and `strict`, change nothing here.
        """
        read: Callable[[str], Any] = json.loads  # LangChain's parsers would accept cut-off JSON
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            read, schema = schema.model_validate_json, schema.model_json_schema()
        elif isinstance(schema, type) or schema.keys() & {"function", "parameters"}:
            schema = convert_to_json_schema(schema)

        def parse(message: AIMessage) -> Any:
            try:
                return read(message.text)
            except ValueError as error:
                raise OutputParserException(str(error), llm_output=message.text) from error

        bound, parser = self.bind(json_schema=schema), RunnableLambda(parse)
        if not include_raw:
            return bound | parser
        parsed = RunnablePassthrough.assign(
            parsed=itemgetter("raw") | parser, parsing_error=lambda _: None
        )
        unparsed = RunnablePassthrough.assign(parsed=lambda _: None)
        fallible = parsed.with_fallbacks([unparsed], exception_key="parsing_error")
        return RunnableMap(raw=bound) | fallible

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        engine = load(self.model, self.context_size)
        request, reply = self._request(engine, messages, stop, kwargs)
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        cancel = engine.start(request, events.put)
        try:
            while not reply.done:
                yield from reply.read(events.get())
        finally:
            cancel()

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        engine = await asyncio.to_thread(load, self.model, self.context_size)
        request, reply = self._request(engine, messages, stop, kwargs)
        events: asyncio.Queue[Event] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def emit(event: Event) -> None:
            with suppress(RuntimeError):  # the loop has closed, and nobody is listening
                loop.call_soon_threadsafe(events.put_nowait, event)

        cancel = engine.start(request, emit)
        try:
            while not reply.done:
                for chunk in reply.read(await events.get()):
                    yield chunk
        finally:
            cancel()

    def _request(
        self,
        engine: Engine,
        messages: list[BaseMessage],
        stop: list[str] | None,
        options: dict[str, Any],
    ) -> tuple[dict[str, Any], "_Reply"]:
        tools, prose = _offer(options.get("tools") or [], options.get("tool_choice"))
        stuck = protocol.stuck_on(messages)  # left alone, a small model never stops
        if stuck and prose:
            tools = []
        elif stuck:
            tools = [tool for tool in tools if tool["name"] not in stuck] or tools
        max_tokens = options.get("max_tokens") or self.max_tokens
        request: dict[str, Any] = {"messages": protocol.turns(messages, tools, prose)}
        if tools:
            request["grammar"] = protocol.tool_grammar(tools, prose, max_tokens)
        elif "json_schema" in options:
            request["grammar"] = protocol.json_grammar(options["json_schema"], max_tokens)
        temperature = options.get("temperature", self.temperature)
        if temperature is None:
            # A small model judges best greedily, but self-consistency needs samples that differ.
            temperature = _REPEAT_TEMPERATURE if engine.asked_before(str(request)) else 0
        request |= {
            "temperature": temperature,
            "max_tokens": max_tokens,
            "stop": stop or [],
            "chat_template_kwargs": {"enable_thinking": False},
            "stream": True,
            "stream_options": {"include_usage": True},
            "return_progress": True,  # events while it reads the prompt: chances to stop
        }
        return request, _Reply(self.model, may_call=bool(tools))


def _offer(specs: Sequence[dict[str, Any]], choice: Any) -> tuple[list[protocol.Tool], bool]:
    """The tools that the model may call, and whether it may answer in prose instead."""
    tools = [spec["function"] for spec in specs]
    if isinstance(choice, dict):
        choice = choice.get("function", choice).get("name")
    if named := [tool for tool in tools if tool["name"] == choice]:
        return named, False
    if choice in (None, False, "auto"):
        return tools, True
    if choice in (True, "any", "required"):
        return tools, False
    if choice == "none":
        return [], True
    raise unknown("tool_choice", choice, ["auto", "any", "none", *(t["name"] for t in tools)])


class _Reply:
    """Turns llama.cpp's events into chunks, holding a tool call back until it is whole."""

    def __init__(self, model: str, *, may_call: bool) -> None:
        self.done = False
        self._model = model
        self._may_call = may_call
        self._held = ""
        self._finish: str | None = None
        self._usage: dict[str, Any] = {}

    def read(self, event: Event) -> Iterator[ChatGenerationChunk]:
        if event is None:
            self.done = True
            yield ChatGenerationChunk(message=self._last())
            return
        if isinstance(event, Exception):
            raise ModelInvalidRequestError(f"{self._model} failed: {event}") from event
        if error := event.get("error"):
            raise self._refusal(error)
        self._usage = event.get("usage") or self._usage
        for choice in event["choices"]:
            self._finish = choice["finish_reason"] or self._finish
            text = choice["delta"].get("content")
            if text and self._may_call and (self._held or text).startswith("<"):
                self._held += text
            elif text:
                self._may_call = False
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))

    def _refusal(self, error: dict[str, Any]) -> Exception:
        if error.get("type") != "exceed_context_size_error":
            return ModelInvalidRequestError(f"{self._model} failed: {error.get('message')}")
        return ContextOverflowError(
            f"The prompt has {error['n_prompt_tokens']} tokens, and the context of {self._model} "
            f"holds {error['n_ctx']}."
        )

    def _last(self) -> AIMessageChunk:
        if not self._usage:
            raise ModelInvalidRequestError(f"{self._model} stopped in the middle of its reply.")
        calls = []
        if self._held.endswith(protocol.CLOSE):
            call = json.loads(self._held[len(protocol.OPEN) : -len(protocol.CLOSE)])
            call_id = f"call_{uuid.uuid4().hex[:16]}"
            calls = [
                tool_call_chunk(name=call["name"], args=json.dumps(call["arguments"]), id=call_id)
            ]
        return AIMessageChunk(
            content="" if calls else self._held,
            tool_call_chunks=calls,
            chunk_position="last",
            response_metadata={
                "model_name": self._model,
                "finish_reason": "tool_calls" if calls else self._finish,
            },
            usage_metadata={
                "input_tokens": self._usage["prompt_tokens"],
                "output_tokens": self._usage["completion_tokens"],
                "total_tokens": self._usage["total_tokens"],
                "input_token_details": {
                    "cache_read": self._usage["prompt_tokens_details"]["cached_tokens"]
                },
            },
        )
