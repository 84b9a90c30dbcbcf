"""The part of a case that a model is shown."""

from collections.abc import Collection, Sequence

from jurygraph.core.case import Case, images_in, implied_in
from jurygraph.core.errors import Failure, InputError, unknown
from jurygraph.core.images import Image
from jurygraph.core.transcripts import answer_at

ALL_FIELDS = ("messages", "input", "context", "reference", "images")
"""Those that a judge may see beside the output."""


def read_sees(sees: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """The fields in their usual order."""
    if sees is None:
        return None
    if not isinstance(sees, Collection):
        raise InputError(f'sees must be a list of fields, such as ["input"], not {sees!r:.60}.')
    names = [sees] if isinstance(sees, str) else list(sees)
    for name in names:
        if name == "metadata":
            raise InputError("sees can't name the metadata. List the keys to show in `metadata`.")
        if name not in (*ALL_FIELDS, "output"):
            raise unknown("field in sees:", name, (*ALL_FIELDS, "output"))
    return tuple(field for field in ALL_FIELDS if field in names)


def check_has(case: Case, needs: Sequence[str]) -> None:
    """An empty context is no gap: an answer with nothing behind it is the one to catch."""
    for field in needs:
        is_there = case.context is not None if field == "context" else getattr(case, field)
        if not (is_there or case.messages):
            raise Failure("missing_field", f"The case has no {field}, which this judge needs.")


def texts_of(case: Case, shows: Collection[str]) -> dict[str, str | None]:
    """By the names of their sections. What the conversation already says isn't repeated."""
    texts: dict[str, str | None] = {}
    if case.messages and "messages" in shows:
        texts["conversation"] = case.transcript
        shows = set(shows).difference(implied_in(vars(case)))
    for field in ("input", "context", "reference"):
        texts[field] = getattr(case, field) if field in shows else None
    return texts


def pictures_of(case: Case, shows: Collection[str]) -> dict[int, Image]:
    """By their numbers. Those in a conversation are seen along with it."""
    shown = case.images if "images" in shows else images_in(case) if "messages" in shows else ()
    return {number: image for number, image in enumerate(case.images, 1) if image in shown}


def before_the_answer(case: Case) -> Case:
    """The case with its conversation cut off where the output was said."""
    if not case.messages:
        return case
    earlier = case.messages[: answer_at(case.messages, case.output)]
    return Case.of({**dict(case), "messages": earlier})
