"""Any LangChain tools, as an agent judge takes and calls them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, tool
from langgraph.errors import GraphBubbleUp

from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.models.sections import sections
from jurygraph.runtime import user_code
from jurygraph.runtime.bridge import current_bridge
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.nodes import unstreamed

ToolLike = BaseTool | Callable[..., Any]

MOST_SHOWN = 20_000
_MOST_RECORDED = 1_000

VERDICT = "judge_verdict"
POOL_KEY = "__jurygraph_tools"
"""Where a review's tools travel in `config["configurable"]`, down to its agent judges."""
FILTER_KEY = "__jurygraph_filter"
"""Likewise a function that takes out of a tool's result what the host app lets no model see."""


def by_name(tools: Iterable[ToolLike], reserved: str = VERDICT) -> dict[str, BaseTool]:
    """The tools, checked. A function with a docstring is made into one."""
    named: dict[str, BaseTool] = {}
    for item in listed(tools):
        made = _as_tool(item)
        if made.name in (*named, reserved):
            raise InputError(f"The tool name {made.name!r} is taken. Give each tool its own.")
        named[made.name] = made
    return named


def _as_tool(item: object) -> BaseTool:
    if isinstance(item, BaseTool):
        return item
    if callable(item) and not isinstance(item, type):
        with suppress(TypeError, ValueError):
            return tool(item)
    raise InputError(
        f"{item!r:.60} is not a tool. Give a LangChain tool, or a function with a "
        "docstring that tells the model what it does."
    )


def listed(tools: object) -> list[Any]:
    # A single tool is iterable too, as any pydantic model is.
    if isinstance(tools, str | Mapping | BaseTool) or not isinstance(tools, Iterable):
        raise InputError(f"tools must be a list, not {tools!r:.60}.")
    return list(tools)


async def use(site: CallSite, tools: Mapping[str, BaseTool], call: ToolCall) -> tuple[str, bool]:
    """What the tool returned or why it couldn't, and whether it worked."""
    if (chosen := tools.get(call["name"])) is None:
        return f"You have no such tool. Choose from: {', '.join(tools) or VERDICT}.", False
    if not isinstance(call["args"], dict):
        return "The arguments are not a JSON object.", False
    request = {**call, "id": call["id"] or "call", "type": "tool_call"}
    try:
        with unstreamed():
            result = await _invoke(site, chosen, request)
    except (GraphBubbleUp, RefusedResume):
        raise
    except Exception as error:
        return _filtered(redact(f"The tool failed. {type(error).__name__}: {error}")), False
    if isinstance(result, ToolMessage):
        return _filtered(result.text or str(result.content)), result.status != "error"
    return _filtered(str(result)), True


def _filtered(result: str) -> str:
    host_filter = ensure_config()["configurable"].get(FILTER_KEY)
    return fix_surrogates(host_filter(result) if host_filter else result)


def for_model(call: ToolCall, result: str, worked: bool) -> ToolMessage:
    """A tool's result as data, of bounded size."""
    return ToolMessage(
        sections({"result": clipped(result, MOST_SHOWN)}),
        tool_call_id=call["id"] or "call",
        name=call["name"],
        status="success" if worked else "error",
    )


def for_judgment(call: Json) -> Json:
    """A tool call as a judgment keeps it: short, and with no secret in its result."""
    result = call["result"]
    return call | {"result": result and clipped(redact(result), _MOST_RECORDED)}


def clipped(result: str, limit: int) -> str:
    """The start and the end, where a command's summary is."""
    if len(result) <= limit:
        return result
    cut = f"\n[… {len(result) - limit} characters cut …]\n"
    return result[: limit // 2] + cut + result[-limit // 2 :]


async def _invoke(site: CallSite, chosen: BaseTool, request: dict[str, Any]) -> object:
    # Ours belong to no loop, and only when awaited can a deadline stop their command.
    if user_code.is_built_in(getattr(chosen, "coroutine", chosen)):
        return await chosen.ainvoke(request)
    return await user_code.call(
        site, chosen.ainvoke if _awaited(chosen) else chosen.invoke, request
    )


def _awaited(chosen: BaseTool) -> bool:
    """Whether to call the async twin. LangChain's stand-in for one uses a pool, which can clog."""
    if not hasattr(chosen, "coroutine"):
        return type(chosen)._arun is not BaseTool._arun and not current_bridge()
    if chosen.coroutine is None:
        return False
    return not current_bridge() or getattr(chosen, "func", None) is None
