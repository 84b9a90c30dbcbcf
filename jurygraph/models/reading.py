"""The one reader of models' replies. What it isn't sure of is an error, never a guess."""

import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from langchain_core.messages import AIMessage
from pydantic import ValidationError

from jurygraph.core.errors import Failure, explain
from jurygraph.core.values import Json, digest, fix_surrogates
from jurygraph.models import prose

T = TypeVar("T")
Fields = Json

# A string that never closes runs to the end. Otherwise each quote in it would start a new search.
_STRING = r'"(?:[^"\\]|\\.?)*+(?:"|\Z)'
_LANDMARK = re.compile(r'<(think|thinking)>|</(?:think|thinking)>|\{(?=\s*")', re.IGNORECASE)
_BRACE = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_BACKSLASH = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\')
_PLACEHOLDER = re.compile(r"\.\.\.|…|<[^<>]*>")
_MOST_BROKEN_OBJECTS = 50
_MOST_RULINGS = 50

_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_FILTERED = {
    *("content_filter", "content_filtered", "guardrail_intervened"),
    *("safety", "image_safety", "prohibited_content", "blocklist", "recitation", "spii"),
    *("model_armor", "escalation"),
}
_CONTEXT_FULL = {"context_exceeded", "model_context_window_exceeded"}
_TRUNCATED = {"length", "model_length", "max_tokens", "max_output_tokens", *_CONTEXT_FULL}
# These always say how a reply ended, so one that doesn't is a stream that broke off.
_ALWAYS_SAY = ("google_genai", "bedrock_converse")
# Ways to fail are added all the time, so it is the ways to succeed that are listed. LangChain
# joins the reasons of a stream's chunks, so one that is sent twice arrives as "stopstop".
_NORMAL = re.compile(
    r"(stop|stopped|stop_sequence|end|end_turn|endoftext|eos|eos_token|completed?|done|normal"
    r"|finish|finished|success|tool_calls?|tool_use|function_call)+"
)


@dataclass(frozen=True)
class Form(Generic[T]):
    """The JSON object that a model is asked to fill in.

    `properties` are JSON schemas, all required and without numeric bounds, as strict providers
    demand. `read` checks the fields and raises `ValueError` with what the model should fix.
    `key` is the field that holds the ruling. With `prose`, a closing "Verdict: fail" will do too.
    """

    name: str
    properties: Mapping[str, Mapping[str, object]]
    key: str
    read: Callable[[Fields], T]
    prose: bool = False

    @cached_property
    def schema(self) -> Json:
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


class _Object(NamedTuple):
    source: str
    fields: Fields
    at: int
    """Its place in the text around the objects."""


def check_complete(reply: AIMessage) -> None:
    """Raise `Failure` unless the reply ended normally, or doesn't say how it ended."""
    ends = _ends(reply.response_metadata)
    # Before refusals: LangChain counts some of Gemini's filters among those.
    if filters := sorted(ends & _FILTERED):
        raise Failure(
            "content_filter",
            f"The provider's content filter stopped the reply ({', '.join(filters)}).",
        )
    if reason := _why_prompt_was_blocked(reply.response_metadata):
        raise Failure(
            "content_filter", f"The provider's content filter blocked the prompt ({reason})."
        )
    blocks = [block for block in reply.content if isinstance(block, dict)]
    refusals = [reply.additional_kwargs.get("refusal"), *(block.get("refusal") for block in blocks)]
    if "refusal" in ends or any(refusals):
        said = next(filter(None, refusals), reply.text) or "it gave no reason"
        raise Failure("refusal", f"The model refused: {said:.300}")
    if ends & _CONTEXT_FULL:
        raise Failure(
            "truncated",
            "The reply was truncated, as the model's context was full. Shorten the text, or use a "
            "model with a larger context.",
        )
    if ends & _TRUNCATED:
        used = reply.usage_metadata["output_tokens"] if reply.usage_metadata else None
        count = f" ({used})" if used else ""
        raise Failure(
            "truncated",
            f"The reply was truncated at the model's limit on output tokens{count}. "
            "Raise the model's max_tokens.",
        )
    if abnormal := sorted(end for end in ends if not _NORMAL.fullmatch(end)):
        raise Failure(
            "unfinished",
            f"The reply did not end normally ({', '.join(abnormal):.100}), so it may be partial. "
            "Try again, or check the model's server.",
        )


def _why_prompt_was_blocked(about: Mapping[str, Any]) -> str | None:
    """Gemini answers a blocked prompt with no reply, and the reason beside it."""
    reason = (about.get("prompt_feedback") or {}).get("block_reason")
    name = str(getattr(reason, "name", reason)).lower()
    return name if reason and not name.endswith("unspecified") else None


def _ends(about: Mapping[str, Any]) -> set[str]:
    """All that a reply's metadata says about how it ended, in lower case."""
    reasons = {key: about.get(key) for key in _REASON_KEYS}
    if reasons["finish_reason"] and not re.fullmatch(r"[A-Za-z_]+", str(reasons["stop_reason"])):
        del reasons["stop_reason"]  # vLLM gives the token that it stopped at there
    raw = list(reasons.values())
    raw.append((about.get("incomplete_details") or {}).get("reason"))
    ends = {str(getattr(reason, "name", reason)).lower() for reason in raw if reason}
    normalized = about.get("normalized_finish_reason")
    if normalized in ("stop", "tool_call"):  # the integration knows its provider's words best
        ends &= {"refusal", "error", "abort", "schema_enforcement_failed", *_FILTERED, *_TRUNCATED}
    elif normalized and not (ends and str(normalized).startswith("other")):
        ends.add(str(normalized))  # "other" alone proves little: a server's "eos" is one
    if about.get("finish_state") == "suspended":
        ends.add("suspended")
    if about.get("status") in ("failed", "cancelled", "incomplete", "in_progress", "queued"):
        ends.add(about["status"])
    if about.get("model_provider") in _ALWAYS_SAY and not (ends or normalized or "status" in about):
        ends.add("no finish reason")
    return ends


def read_reply(reply: AIMessage, form: Form[T], *, shown: str = "") -> Fields:
    """The fields of the reply's one ruling, which `form.read` accepts, or else `Failure`.

    `shown` is the text that the model was given, from which it may be quoting.
    """
    check_complete(reply)
    rulings = _rulings_in(reply.text, form, shown)
    calls = [_lower(call["args"]) for call in reply.tool_calls]
    for broken in reply.invalid_tool_calls:
        rulings += _rulings_in(broken["args"] or "", form, shown)
    rulings += [_Ruling(fields, own=True) for fields in calls if form.key in fields]
    own = [ruling.fields for ruling in rulings if ruling.own]
    if not (own or calls or reply.invalid_tool_calls or reply.text.strip()):
        raise Failure("empty", "The reply was empty.")
    if not own:
        raise Failure(
            "unreadable", f'The reply does not end with a complete JSON object with "{form.key}".'
        )
    fields = max(reversed(own), key=len)  # the fullest, and of those the last
    try:
        agreed = _all_agree(rulings, fields, form)
    except ValidationError as error:
        raise Failure("unreadable", explain(error)) from None
    except ValueError as error:
        raise Failure("unreadable", str(error)) from None
    if not agreed:
        raise Failure("unreadable", f'The reply gives more than one "{form.key}".')
    return fields


def _all_agree(rulings: list[_Ruling], chosen: Fields, form: Form[T]) -> bool:
    """Whether each ruling means what the chosen one does, however it is spelled."""
    meaning = form.read(chosen)
    # By `repr`, as a model may give a list, which can't be hashed.
    spellings = {repr(ruling.fields[form.key]): ruling.fields[form.key] for ruling in rulings}
    if len(spellings) > _MOST_RULINGS:
        return False
    others = ({**chosen, form.key: each} for each in spellings.values())
    return all(other == chosen or form.read(other) == meaning for other in others)


def _rulings_in(text: str, form: Form[T], shown: str) -> list[_Ruling]:
    objects, chatter = _split(text, shown)
    rulings = _prose_rulings(chatter, objects, form, shown) if form.prose else []
    if keyed := [each for each in objects if form.key in each.fields]:
        last = keyed[-1]
        before, after = chatter[: last.at], chatter[last.at :]
        restated = any(ruling.own for ruling in rulings)
        placed = restated or (last is objects[-1] and prose.stands_last(before, after))
        own = placed and (prose.is_blank(chatter) or not _is_borrowed(last, before, shown))
        rulings += [_Ruling(each.fields, own=own and each is last) for each in keyed]
    return rulings


def _is_borrowed(found: _Object, before: str, shown: str) -> bool:
    """Whether an object is a quotation, a part of a broken one, or a sample of the format."""
    nested = before.rstrip("[ \t\r\n").endswith('":')
    sample = _PLACEHOLDER.fullmatch(str(found.fields.get("reasoning")))
    return bool(nested or sample or found.source in shown)


def _prose_rulings(
    chatter: str, objects: list[_Object], form: Form[T], shown: str
) -> list[_Ruling]:
    text = prose.tidy(chatter)
    choices = {each.casefold() for each in form.schema["properties"][form.key].get("enum", ())}
    is_bare = re.fullmatch(r"[\w.]+", text) or text.removesuffix(".").casefold() in choices
    if is_bare and not objects:
        return [_Ruling({form.key: text.removesuffix(".")}, own=True)]
    rulings = []
    after_objects = prose.tidy(chatter[objects[-1].at :]) if objects else text
    if final := prose.final_ruling(after_objects, form.key):
        line, value = final
        quoted = line != text and line.rstrip(". ") in prose.tidy(shown)
        in_broken_json = re.search(r'\{\s*"', text)
        fields = {"reasoning": chatter.strip(), form.key: value}
        rulings.append(_Ruling(fields, own=not (quoted or in_broken_json)))
    for mention in prose.mentions(text, form.key):
        first_word = re.split(r"[\s,;]", mention)[0]
        if readable := [each for each in (mention, first_word) if _accepts(form, each)]:
            rulings.append(_Ruling({form.key: readable[0]}, own=False))
        elif final:  # before JSON, "Here is my verdict:" only introduces it
            rulings.append(_Ruling({form.key: mention}, own=False))
    stated = (each for each in prose.stated(text, form.key) if _accepts(form, each))
    return rulings + [_Ruling({form.key: each}, own=False) for each in stated]


def _accepts(form: Form[T], value: str) -> bool:
    try:
        form.read({form.key: value})
    except ValueError:
        return False
    return True


def _split(text: str, shown: str) -> tuple[list[_Object], str]:
    """The JSON objects outside think blocks, and the text around them."""
    objects: list[_Object] = []
    chatter, at, broken = io.StringIO(), 0, 0
    tags_shown = set(re.findall("</think(?:ing)?>", shown.lower()))
    while mark := _LANDMARK.search(text, at):
        chatter.write(text[at : mark.start()])
        at = mark.end()
        if opened := mark[1]:
            end = re.compile(f"</{opened}>", re.IGNORECASE).search(text, at)
            if end is None:
                raise Failure("unreadable", "The reply has a think block that never closes.")
            at = end.end()
        elif mark[0].lower() in tags_shown:  # it may be a quotation, and then ends nothing
            chatter.write(mark[0])
        elif mark[0] != "{":  # some servers drop the opening tag
            objects, chatter = [], io.StringIO()
        elif found := _object_at(text, mark.start()):
            objects.append(_Object(*found, at=chatter.tell()))
            at = mark.start() + len(found[0])
        elif (broken := broken + 1) > _MOST_BROKEN_OBJECTS:
            raise Failure("unreadable", "The reply is full of broken JSON.")
        else:
            chatter.write("{")
    return objects, chatter.getvalue() + text[at:]


def _object_at(text: str, start: int) -> tuple[str, Fields] | None:
    depth = 0
    for token in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            source = text[start : token.end()]
            fixed = _STRING_OR_TRAILING_COMMA.sub(lambda hit: hit[1] or "", source)
            # Models write LaTeX and Windows paths without doubling their backslashes.
            fixed = _BACKSLASH.sub(lambda hit: hit[1] or "\\\\", fixed)
            try:
                return source, _lower(json.loads(fixed, strict=False, object_pairs_hook=_unique))
            except (ValueError, RecursionError):
                return None
    return None


def _unique(pairs: list[tuple[str, object]]) -> Fields:
    seen: Fields = {}
    for key, value in pairs:
        first = seen.setdefault(key.strip().lower(), value)
        if first is not value and first != value:
            raise Failure("unreadable", f'The reply gives more than one "{key}".')
    return dict(pairs)


def _lower(fields: Mapping[str, object]) -> Fields:
    return {
        key.strip().lower(): fix_surrogates(value) if isinstance(value, str) else value
        for key, value in _unique(list(fields.items())).items()
    }
