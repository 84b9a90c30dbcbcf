"""What the caller asks, checked once at the edge."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NotRequired, TypedDict, cast

from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.messages import read_messages
from jurygraph.core.transcripts import entries, transcript
from jurygraph.core.values import Json, Text, Value, fix_surrogates
from jurygraph.deliberation.ballots import read_names
from jurygraph.deliberation.record import Earlier

Asked = str | Sequence[Any]
"""A question, or a conversation in which the user asks it last."""
Evidence = str | Sequence[str] | Mapping[str, str]

INPUTS = ("question", "options", "rubric", "evidence", "reconsiders")
CONVERSATION = "conversation"
MAX_OPTIONS = 12
MAX_CRITERIA = 8
MAX_PIECES = 100
MAX_CHARACTERS = 4_000_000
"""About a million tokens: more than this fits no model."""


class Request(TypedDict):
    """What the caller didn't give is empty."""

    question: str
    options: list[str]
    rubric: list[str]
    evidence: dict[str, str]
    reconsiders: NotRequired[Json]
    """A dumped `Basis`."""


class Basis(Value):
    """What a reconsideration keeps of the earlier deliberation, beside its request."""

    question: Text
    leading: Text
    clarification: Text | None
    reading: Text | None
    earlier: Earlier | None
    jurors: list[Json]


def read_request(given: Mapping[str, object]) -> Request:
    asked, evidence = given.get("question"), _read_evidence(given.get("evidence"))
    if isinstance(asked, list | tuple):
        asked, evidence = _read_conversation(asked, evidence)
    question = cast(str, check("The question", asked, NonBlank))
    options = _read_list("options", given.get("options"), 2, MAX_OPTIONS)
    rubric = _read_list("rubric", given.get("rubric"), 1, MAX_CRITERIA)
    size = sum(map(len, [question, *options, *rubric, *evidence.values()]))
    if size > MAX_CHARACTERS:
        raise InputError(
            f"The question and its evidence are too long: {size:,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Give only the parts that bear on the question."
        )
    request = Request(question=question, options=options, rubric=rubric, evidence=evidence)
    if basis := given.get("reconsiders"):
        if not (options and rubric):
            raise InputError("reconsiders needs the options and the rubric. Use reconsider().")
        request["reconsiders"] = Basis.of(basis).to_dict()
    return request


def with_more_evidence(old: object, new: object) -> dict[str, str]:
    """A new piece replaces an old one of the same name. One without a name replaces none."""
    evidence, added = _read_evidence(old), _read_evidence(new)
    if isinstance(new, Mapping):
        return evidence | added
    names = (
        name for number in count(len(evidence) + 1) if (name := f"piece {number}") not in evidence
    )
    fresh = [text for text in added.values() if text not in evidence.values()]
    return evidence | dict(zip(names, fresh, strict=False))


def _read_conversation(given: object, evidence: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The user's last message is the question, and the whole conversation is evidence."""
    messages, images = read_messages(given)
    if images:
        raise InputError(
            "The conversation has pictures, which jurors can't be shown. Leave them out, and "
            "describe them in the evidence."
        )
    asked = [each["content"] for each in messages if each["role"] == "user"]
    if not (asked and asked[-1].strip()):
        raise InputError("The conversation has no question. End it with a message from the user.")
    if len(messages) == 1:
        return asked[-1], evidence
    if CONVERSATION in evidence:
        raise InputError(f"The evidence name {CONVERSATION!r} is taken. Rename that piece.")
    whole = transcript(list(entries(messages, ())))
    return asked[-1], _read_evidence({CONVERSATION: whole, **evidence})


def _read_list(field: str, given: object, least: int, most: int) -> list[str]:
    names = [] if given is None else read_names(field, given)
    if names and not least <= len(names) <= most:
        raise InputError(
            f"{field} takes {least} to {most} entries, not {len(names)}. "
            "Give none to have them drawn from the question."
        )
    return names


def _read_evidence(given: object) -> dict[str, str]:
    if given is None:
        return {}
    if isinstance(given, str):
        given = [given] if given.strip() else []
    if isinstance(given, list | tuple):
        given = {f"piece {number}": piece for number, piece in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        raise InputError(
            f"evidence is a text, a list of texts or a mapping of names to texts, not "
            f"{given!r:.60}. For a file, pass its content."
        )
    if len(given) > MAX_PIECES:
        raise InputError(f"Give at most {MAX_PIECES} pieces of evidence, not {len(given)}.")
    for name, piece in given.items():
        if not isinstance(piece, str):
            raise InputError(f"The evidence {name!r:.60} must be a string, not {piece!r:.60}.")
    evidence = {fix_surrogates(str(name)): fix_surrogates(piece) for name, piece in given.items()}
    if len(evidence) < len(given):
        raise InputError("Two pieces of evidence have the same name as text. Rename one.")
    return evidence
