"""The one reader of models' replies. What it isn't sure of is an error, never a guess."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from langchain_core.messages import AIMessage
from pydantic import ValidationError

from jurygraph.core.errors import Failure, explain
from jurygraph.core.values import digest, mend_text

T = TypeVar("T")
Fields = dict[str, Any]

_STRING = r'"(?:[^"\\]|\\.)*+"'
_LANDMARK = re.compile(r'<(think|thinking)>|</(?:think|thinking)>|\{(?=\s*")', re.IGNORECASE)
_BRACE = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_MOST_BROKEN_OBJECTS = 50
_FILTERED = {"content_filter", "content_filtered", "guardrail_intervened", "safety"}
_TRUNCATED = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}


@dataclass(frozen=True)
class Form(Generic[T]):
    """The JSON object that a model is asked to fill in.

    `properties` are JSON schemas, all required and without numeric bounds, as strict providers
    demand. `read` checks the fields and raises `ValueError` with what the model should mend.
    `key` is the field that holds the ruling. With `prose`, "Verdict: fail" will do as well.
    """

    name: str
    properties: Mapping[str, Mapping[str, Any]]
    key: str
    read: Callable[[Fields], T]
    prose: bool = False

    @cached_property
    def schema(self) -> dict[str, Any]:
        return {
            "title": self.name,
            "description": f"Give your {self.name}.",
            "type": "object",
            "properties": dict(self.properties),
            "required": list(self.properties),
            "additionalProperties": False,
        }

    @cached_property
    def id(self) -> str:
        return digest(self.schema)


class _Ruling(NamedTuple):
    fields: Fields
    own: bool
    """False if it may be a quotation or a scrap: it can contradict a ruling, but not be one."""


def check_complete(reply: AIMessage) -> None:
    """Raise `Failure` for a reply that was refused, filtered or cut off."""
    about = reply.response_metadata
    reasons = [about.get(key) for key in ("finish_reason", "stop_reason", "done_reason")]
    reasons.append((about.get("incomplete_details") or {}).get("reason"))
    ends = {str(reason).lower() for reason in reasons}
    blocks = [block for block in reply.content if isinstance(block, dict)]
    refusals = [reply.additional_kwargs.get("refusal"), *(block.get("refusal") for block in blocks)]
    if "refusal" in ends or any(refusals):
        said = next(filter(None, refusals), reply.text) or "it gave no reason"
        raise Failure("refusal", f"The model refused: {said:.300}")
    if ends & _FILTERED:
        raise Failure("content_filter", "The provider's content filter stopped the reply.")
    if ends & _TRUNCATED:
        used = reply.usage_metadata["output_tokens"] if reply.usage_metadata else None
        raise Failure(
            "truncated",
            f"The reply was truncated at the model's limit on output tokens"
            f"{f' ({used})' if used else ''}. Raise the model's max_tokens.",
        )


def read_reply(reply: AIMessage, form: Form[Any], *, shown: str = "") -> Fields:
    """The fields of the reply's one ruling, which `form.read` accepts, or else `Failure`.

    `shown` is the text that the model was given, from which it may be quoting.
    """
    check_complete(reply)
    rulings = _rulings_in(reply.text, form, shown)
    calls = [_lower(call["args"]) for call in reply.tool_calls]
    for broken in reply.invalid_tool_calls:
        rulings += _rulings_in(broken["args"] or "", form, shown)
    rulings += [_Ruling(fields, True) for fields in calls if form.key in fields]
    own = [ruling.fields for ruling in rulings if ruling.own]
    if not (own or calls or reply.invalid_tool_calls or reply.text.strip()):
        raise Failure("empty", "The reply was empty.")
    if not own:
        raise Failure("unreadable", f'The reply has no complete JSON object with "{form.key}".')
    fields = max(reversed(own), key=len)
    try:
        value = form.read(fields)
        others = [{**fields, form.key: ruling.fields[form.key]} for ruling in rulings]
        agreed = all(other == fields or form.read(other) == value for other in others)
    except ValidationError as error:
        raise Failure("unreadable", explain(error)) from None
    except ValueError as error:
        raise Failure("unreadable", str(error)) from None
    if not agreed:
        raise Failure("unreadable", f'The reply gives more than one "{form.key}".')
    return fields


def _rulings_in(text: str, form: Form[Any], shown: str) -> list[_Ruling]:
    objects, chatter = _split(text, shown)
    alone = not re.sub(r"```\w*", "", chatter).strip()
    rulings = [
        _Ruling(fields, not nested and (alone or source not in shown))
        for source, fields, nested in objects
        if form.key in fields
    ]
    if not form.prose:
        return rulings
    if not objects and re.fullmatch(r"[\s*`]*[\w.]+[\s*`]*", chatter):
        return [_Ruling({form.key: chatter.strip(" \n\t*`").rstrip(".")}, True)]
    cut_off = re.search(r'\{\s*"', chatter)
    line = rf"""\b{re.escape(form.key)}(["']?)[*_ ]*[:=][\s*_"'`]*([^\n"'`*]*)"""
    for hit in re.finditer(line, chatter, re.IGNORECASE):
        value = re.split(r"\.(?:\s|$)| [-\N{EM DASH}] |\s*}|,\s*$", hit[2])[0].strip()
        quoted = hit[0].strip() in shown and hit[0].strip() != chatter.strip()
        fields = {"reasoning": chatter.strip(), form.key: value}
        if not objects or _accepts(form, fields):  # "Here is my verdict:" introduces, not rules
            rulings.append(_Ruling(fields, not (hit[1] or cut_off or quoted or objects)))
    return rulings


def _accepts(form: Form[Any], fields: Fields) -> bool:
    first_word = re.split(r"[\s,;]", fields[form.key])[0]
    for value in (fields[form.key], first_word):
        try:
            form.read({**fields, form.key: value})
        except ValueError:
            continue
        fields[form.key] = value
        return True
    return False


def _split(text: str, shown: str) -> tuple[list[tuple[str, Fields, bool]], str]:
    """The JSON objects outside think blocks (source, fields, nested), and the text around them."""
    objects: list[tuple[str, Fields, bool]] = []
    chatter, at, broken = "", 0, 0
    tags_shown = set(re.findall("</think(?:ing)?>", shown.lower()))
    while mark := _LANDMARK.search(text, at):
        chatter += text[at : mark.start()]
        at = mark.end()
        if mark[1]:
            end = re.compile(f"</{mark[1]}>", re.IGNORECASE).search(text, at)
            if end is None:
                raise Failure("unreadable", "The reply has a think block that never closes.")
            at = end.end()
        elif mark[0].lower() in tags_shown:  # it may be a quotation, and then ends nothing
            chatter += mark[0]
        elif mark[0] != "{":  # some servers drop the opening tag
            objects, chatter = [], ""
        elif found := _object_at(text, mark.start()):
            objects.append((*found, bool(re.search(r'":[\s\[]*$', chatter[-40:]))))
            at = mark.start() + len(found[0])
        elif (broken := broken + 1) > _MOST_BROKEN_OBJECTS:
            raise Failure("unreadable", "The reply is full of broken JSON.")
        else:
            chatter += "{"
    return objects, chatter + text[at:]


def _object_at(text: str, start: int) -> tuple[str, Fields] | None:
    depth = 0
    for token in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            source = text[start : token.end()]
            mended = _TRAILING_COMMA.sub(lambda hit: hit[1] or "", source)
            try:
                return source, _lower(json.loads(mended, strict=False, object_pairs_hook=_unique))
            except (ValueError, RecursionError):
                return None
    return None


def _unique(pairs: list[tuple[str, Any]]) -> Fields:
    seen: Fields = {}
    for key, value in pairs:
        if seen.setdefault(key.lower(), value) is not value and seen[key.lower()] != value:
            raise Failure("unreadable", f'The reply gives more than one "{key}".')
    return dict(pairs)


def _lower(fields: Mapping[str, Any]) -> Fields:
    return {
        key.strip().lower(): mend_text(value) if isinstance(value, str) else value
        for key, value in fields.items()
    }
