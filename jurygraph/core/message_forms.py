"""One message in any of the forms that people have, as a LangChain message."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeGuard

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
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
ROLES = {name: role for role, names in _ALIASES.items() for name in [role, *names.split()]}

_FORMS = ({"role", "content"}, {"role", "tool_calls"}, {"from", "value"})
_ITEMS = re.compile(r"reasoning|\w+_call(_output)?")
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
    if value.get("type") in ("human", "ai"):
        return "content" in value or "data" in value
    return role_in(value) is not None and any(value.keys() >= form for form in _FORMS)


def role_in(message: object) -> str | None:
    speaker = _speaker(message) if isinstance(message, Mapping) else getattr(message, "type", None)
    return ROLES.get(str(speaker).lower())


def _speaker(fields: Mapping[str, Any]) -> object:
    return fields.get("role") or fields.get("from") or fields.get("type")


def as_langchain(given: Any) -> BaseMessage:
    if isinstance(given, BaseMessage):
        return given
    if isinstance(given, list | tuple) and len(given) == 2:
        given = {"role": given[0], "content": given[1]}
    fields = _filled(given)
    if not isinstance(fields, dict) or not (speaker := _speaker(fields)):
        raise InputError(f'{given!r:.60} has no role. Write {{"role": "user", "content": "…"}}.')
    if "lc" in fields:
        return convert_to_messages([fields])[0]
    if "data" in fields and "content" not in fields:
        return messages_from_dict([fields])[0]
    if "from" in fields:
        fields = _from_sharegpt(fields)
    elif "role" not in fields and _ITEMS.fullmatch(str(speaker)):
        fields, speaker = {"content": [fields]}, "assistant"
    if (role := ROLES.get(str(speaker).lower())) is None:
        raise unknown("role", str(speaker)[:40], _ALIASES)
    if role == "assistant":
        _check_hides_no_call(fields)
    if not (fields.keys() & {"content", *_READ} or "content" in dict(given)):  # it may be null
        raise InputError('It has no content. Give it a "content", which may be "".')
    fields = {key: value for key, value in fields.items() if key not in ("id", "type")}
    fields |= {"role": role, "content": _content(fields.get("content", ""), role)}
    fields[CALLS] = fields.pop("tool_calls", [])
    if role == "tool":
        fields["tool_call_id"] = str(fields.get("tool_call_id", ""))
    return convert_to_messages([fields])[0]


def _filled(value: object) -> Any:
    """Without the nulls that an SDK's object, or a Parquet file, has for keys that are absent."""
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items() if item is not None}
    return value


def _content(content: object, role: str) -> object:
    if isinstance(content, list | tuple) and role != "tool":
        return [_filled(block) for block in content]
    if isinstance(content, str) or role == "tool":
        return as_result(content)
    raise InputError(f"Its content is {content!r:.60}. Give a string, or a list of blocks.")


def as_result(content: object) -> str | list[Any]:
    """What a tool returned: content blocks, or else any value as text."""
    blocks = [_filled(block) for block in content] if isinstance(content, list | tuple) else []
    if blocks and all(isinstance(block, str | dict) for block in blocks):
        return blocks
    if isinstance(content, str):
        return content
    return json.dumps(content, ensure_ascii=False, default=str)


def _from_sharegpt(fields: Json) -> Json:
    """It has calls in messages of their own, or between tags in the assistant's text."""
    if "value" not in fields:
        return fields
    text, calls = fields["value"], []
    if fields["from"] == "function_call":
        text, calls = "", [text]
    elif role_in(fields) == "assistant" and isinstance(text, str) and "</tool_call>" in text:
        text, calls = _TAGGED_CALL.sub("", text).strip(), _TAGGED_CALL.findall(text)
    made = list(fields.get("tool_calls", []))
    for call in calls:
        call = json.loads(call, strict=False) if isinstance(call, str) else call
        made += call if isinstance(call, list) else [call]
    return fields | {"content": text, "tool_calls": made}


def _check_hides_no_call(fields: Json) -> None:
    """A call that went unread would get past a ban on its tool."""
    for key, value in fields.items():
        is_about_tools = re.match("(tool|function).*(call|use|invocation)", key, re.IGNORECASE)
        if is_about_tools and key not in _READ and value and isinstance(value, list | dict):
            raise InputError(f'It has tool calls under {key!r:.40}. Put them under "tool_calls".')
