"""What the caller asks, checked once at the edge."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, cast

from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.values import fix_surrogates
from jurygraph.deliberation.ballots import read_names

Evidence = str | Sequence[str] | Mapping[str, str]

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


def read_request(given: Mapping[str, object]) -> Request:
    question = cast(str, check("The question", given.get("question"), NonBlank))
    options = _read_list("options", given.get("options"), 2, MAX_OPTIONS)
    rubric = _read_list("rubric", given.get("rubric"), 1, MAX_CRITERIA)
    evidence = _read_evidence(given.get("evidence"))
    size = sum(map(len, [question, *options, *rubric, *evidence.values()]))
    if size > MAX_CHARACTERS:
        raise InputError(
            f"The question and its evidence are too long: {size:,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Give only the parts that bear on the question."
        )
    return {"question": question, "options": options, "rubric": rubric, "evidence": evidence}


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
