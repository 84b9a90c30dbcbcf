"""Whatever writes the answer, behind one method."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda, RunnableWithFallbacks, ensure_config
from langgraph.pregel import Pregel

from jurygraph.core.errors import Failure, InputError
from jurygraph.core.identity import describe_code
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.models.calling import Model, Models
from jurygraph.models.reading import check_complete
from jurygraph.models.resolving import unwrap
from jurygraph.review import conversation
from jurygraph.review.conversation import Request
from jurygraph.review.turn import to_fix
from jurygraph.runtime.bridge import current_bridge
from jurygraph.runtime.context import RUN_KEY, CallSite, run_in
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.nodes import ambient, unstreamed
from jurygraph.runtime.user_code import call

AuthorLike = Models | Callable[[Any], Any]


class Draft(NamedTuple):
    answer: str
    steps: Sequence[BaseMessage] = ()
    """An agent's calls of tools, and their results."""
    usage: Usage = Usage()
    fields: Json | None = None
    """What a data set's task gave for its case, if that is more than the answer."""


class Author:
    """A chat model, an agent, another runnable or a function."""

    role = "author"
    """What error messages call it."""

    def __init__(self, source: Any, timeout: float | None) -> None:
        self.source = source
        self._timeout = timeout
        self.model = Model(self.source, timeout=timeout) if _is_model(source) else None
        a_role = f"{'an' if self.role == 'author' else 'a'} {self.role}"
        graph = unwrap(self.source)[0]
        self._is_agent = isinstance(graph, Pregel)
        if isinstance(graph, Pregel) and "messages" not in graph.channels:
            raise InputError(
                f'A graph that is {a_role} needs "messages" in its state. For any other, '
                "give a function that invokes it and returns the answer."
            )
        is_class = isinstance(source, type) and issubclass(source, Runnable)
        if is_class or not (self.model or isinstance(source, Runnable) or callable(source)):
            raise InputError(
                f"{source!r:.60} can't be {a_role}. Give a chat model or its name, an "
                "agent, a runnable or a function."
            )

    def settings(self) -> Json:
        if self.model:
            return {"model": self.model.settings}
        if isinstance(self.source, Runnable):
            return {"runnable": self.source.get_name()}
        return describe_code(self.source)

    def functions(self) -> list[Callable[..., object]]:
        """The user's own function, if that is what writes."""
        source = self.source
        function = getattr(source, "func", None) if isinstance(source, Runnable) else source
        return [function] if callable(function) else []

    async def write(
        self, site: CallSite, request: Request, rejected: Json | None = None, number: int = 0
    ) -> Draft:
        """A first draft, or a revision after a round. No `number` reuses another's answer."""
        messages = conversation.messages_of(request)
        if rejected:
            messages += conversation.revision_messages(rejected["answer"], to_fix(rejected))
        if self.model:
            site = replace(site, seat=f"{site.seat}/author-{number}")
            reply, usage, _ = await self.model.converse(site, messages)
            return self._draft_in(reply)._replace(usage=usage)
        if self._is_agent:
            return await self._call(site, {"messages": messages})
        if not isinstance(request, str):
            return await self._call(site, messages)
        if rejected:
            request = conversation.revision_text(request, rejected["answer"], to_fix(rejected))
        return await self._call(site, request)

    async def _call(self, site: CallSite, given: object) -> Draft:
        try:
            async with deadline(self._timeout) as clock:
                with unstreamed(), _keeping_its_faults():
                    return self._read(await call(site.under(clock), self._function(), given))
        except TimeoutError:
            if not clock.expired:
                raise
            late = f"The author gave no answer within {self._timeout:g} s. Raise `timeout`."
            raise Failure("timeout", late) from None

    def _function(self) -> Callable[[Any], Any]:
        source = self.source
        if not isinstance(source, Runnable):
            function: Callable[[Any], Any] = source
            return function
        is_async_alone = isinstance(source, RunnableLambda) and not hasattr(source, "func")
        return source.invoke if current_bridge() and not is_async_alone else source.ainvoke

    def _draft_in(self, reply: BaseMessage) -> Draft:
        return Draft(conversation.answer_in([reply]))

    def _read(self, output: object) -> Draft:
        if isinstance(output, str):
            return Draft(fix_surrogates(output))
        if isinstance(output, BaseMessage):
            _check_ending([output])
            return self._draft_in(output)
        if isinstance(output, Mapping) and isinstance(output.get("messages"), list | tuple):
            messages = convert_to_messages(output["messages"])
            asked = conversation.last_request_at(messages)
            new = messages if asked is None else messages[asked + 1 :]
            _check_ending(new)
            answer = conversation.answer_in(new, output.get("structured_response"))
            return Draft(answer, new[:-1])
        if isinstance(output, Mapping) or hasattr(output, "model_dump") or is_dataclass(output):
            return Draft(conversation.answer_in([], output))
        fix = "Return a text or a message."
        raise Failure("bad_result", f"The {self.role} returned {output!r:.80}. {fix}")


def _keeping_its_faults() -> AbstractContextManager[None]:
    """A set-up fault in a jury that the author asks must not stop the review's own calls.

    The author may catch it, and a panel that can't call its models gives no ruling, which passes.
    """
    config = ensure_config()
    run = replace(run_in(config), in_flight=None)
    return ambient({**config, "configurable": {**config["configurable"], RUN_KEY: run}})


def _is_model(source: Any) -> bool:
    inner = unwrap(source)[0]
    if isinstance(inner, RunnableWithFallbacks):
        return _is_model(inner.runnable)
    return isinstance(inner, str | Mapping | list | tuple | BaseChatModel)


def _check_ending(messages: Sequence[BaseMessage]) -> None:
    if messages and isinstance(messages[-1], AIMessage):
        check_complete(messages[-1])
