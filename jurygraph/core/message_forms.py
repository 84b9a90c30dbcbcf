"""One message in any of the forms that people have, as a LangChain message."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeGuard

from langchain_core.messages import (
    BaseMessage,
    ChatMessage,
    convert_to_messages,
    messages_from_dict,
)
from pydantic import BaseModel

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import Json

CALLS = "calls_as_given"
"""In `additional_kwargs`. LangChain would refuse a call without an id or with broken arguments."""

_ALIASES = {
    "system": "developer",
    "user": "human",
    "assistant": "ai gpt chatgpt bard bing model function_call",
    "tool": "function observation function_response ipython",
}
_ROLES = {name: role for role, names in _ALIASES.items() for name in [role, *names.split()]}

_ITEMS = re.compile(r"reasoning|mcp_list_tools|\w+_call(_output)?")
"""What OpenAI's Responses API lists among messages, and other forms keep inside one."""
_TAGGED_CALL = re.compile(r"<tool_call>((?:(?!</?tool_call>).)*+)</tool_call>", re.DOTALL)
_READ = ("tool_calls", "invalid_tool_calls", "tool_call_chunks", "function_call")


def is_conversation(value: object) -> TypeGuard[list[Any] | tuple[Any, ...]]:
    """Whether it is meant as a list of messages. Some of them may be malformed."""
    return isinstance(value, list | tuple) and any(map(is_message, value))


def is_message(value: object) -> bool:
    """By its keys too, since other data has a `type` or a `from` that happens to be a role."""
    if not isinstance(value, Mapping):
        return isinstance(value, BaseMessage)
    if value.get("lc") == 1:
        return "messages" in str(value.get("id"))
    if _speaker(value) not in ("human", "ai") and not value.keys() & {"role", "from"}:
        return False
    body = value["data"] if isinstance(value.get("data"), Mapping) else value
    has_words = body.keys() & {"content", "tool_calls"} or isinstance(body.get("value"), str)
    return bool(has_words) and _role_named(_speaker(value)) is not None


def role_in(message: object) -> str | None:
    speaker = _speaker(message) if isinstance(message, Mapping) else getattr(message, "type", None)
    return _role_named(speaker)


def role_of(message: BaseMessage) -> str:
    return _known_role(message.type)


def _role_named(speaker: object) -> str | None:
    return _ROLES.get(str(speaker).removesuffix("MessageChunk").lower())


def _known_role(speaker: object) -> str:
    if (role := _role_named(speaker)) is None:
        raise unknown("role", str(speaker)[:40], _ALIASES)
    return role


def _speaker(fields: Mapping[str, Any]) -> object:
    return fields.get("role") or fields.get("from") or fields.get("type")


def as_langchain(given: Any) -> BaseMessage:
    if isinstance(given, BaseMessage) and not isinstance(given, ChatMessage):
        return given
    if isinstance(given, list | tuple) and len(given) == 2:
        given = {"role": given[0], "content": given[1]}
    fields = filled(given)
    if not isinstance(fields, dict) or not (speaker := _speaker(fields)):
        raise InputError(f'{given!r:.60} has no role. Write {{"role": "user", "content": "…"}}.')
    if "lc" in fields:
        return as_langchain(convert_to_messages([fields])[0])
    if "data" in fields and "content" not in fields:
        return as_langchain(messages_from_dict([fields])[0])
    if "from" in fields or fields.get("role") == "function_call":
        fields = _from_sharegpt(fields)
    elif "role" not in fields and _ITEMS.fullmatch(str(speaker)):
        fields, speaker = {"content": [fields]}, "assistant"
    if (role := _known_role(speaker)) == "assistant":
        _check_hides_nothing(fields)
    if not (fields.keys() & {"content", *_READ} or "content" in dict(given)):  # it may be null
        raise InputError('It has no content. Give it a "content", which may be "".')
    fields = {key: value for key, value in fields.items() if key not in ("id", "type")}
    fields |= {"role": role, "content": _content(fields.get("content", ""), role)}
    fields[CALLS] = fields.pop("tool_calls", [])
    if role == "tool":
        fields["tool_call_id"] = str(fields.get("tool_call_id", ""))
        is_error = (
            fields.get("isError") or fields.get("is_error") or fields.get("status") == "error"
        )
        fields["status"] = "error" if is_error else "success"
    return convert_to_messages([fields])[0]


def filled(value: object) -> Any:
    """Without the nulls that an SDK's object, or a Parquet file, has for keys that are absent."""
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items() if item is not None}
    return value


def _content(content: object, role: str) -> object:
    if isinstance(content, list | tuple) and role != "tool":
        return [filled(block) for block in content]
    if isinstance(content, str) or role == "tool":
        return as_result(content)
    raise InputError(f"Its content is {content!r:.60}. Give a string, or a list of blocks.")


def as_result(content: object) -> str | list[Any]:
    """What a tool returned: content blocks, or else any value as text."""
    if isinstance(content, Mapping):
        content = [content]
    if isinstance(content, list | tuple):
        items = [each.model_dump() if isinstance(each, BaseModel) else each for each in content]
        if items and all(isinstance(item, str | dict) for item in items):
            return items
    if isinstance(content, str):
        return content
    return json.dumps(content, ensure_ascii=False, default=str)


def _from_sharegpt(fields: Json) -> Json:
    """It has calls in messages of their own, or between tags in the assistant's text."""
    if (text := fields.get("value", fields.get("content"))) is None:
        return fields
    calls = []
    if _speaker(fields) == "function_call":
        text, calls = "", [text]
    elif role_in(fields) == "assistant" and isinstance(text, str) and "</tool_call>" in text:
        text, calls = _TAGGED_CALL.sub("", text).strip(), _TAGGED_CALL.findall(text)
    made = list(fields.get("tool_calls", []))
    for call in calls:
        call = json.loads(call, strict=False) if isinstance(call, str) else call
        made += call if isinstance(call, list) else [call]
    return fields | {"content": text, "tool_calls": made}


def _check_hides_nothing(fields: Json) -> None:
    """A call that went unread would get past a ban on its tool."""
    for key, value in fields.items():
        is_about_tools = re.match(
            "(tool|function).*(call|use|invocation)|parts$", key, re.IGNORECASE
        )
        if is_about_tools and key not in _READ and value and not isinstance(value, int):
            raise InputError(f'It may have calls under {key!r:.40}. Put them under "tool_calls".')
    if fields.get("audio") and not fields.get("content"):
        raise InputError("It is audio, which no judge could hear. Give its transcript as content.")
