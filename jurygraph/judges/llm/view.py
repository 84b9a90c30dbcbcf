"""The part of a case that a model is shown."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from jurygraph.core.case import Case, images_in, implied_in
from jurygraph.core.errors import Failure, InputError, unknown
from jurygraph.core.images import Image
from jurygraph.core.lists import read_data
from jurygraph.core.message_forms import is_conversation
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
    if "messages" in shows:  # which includes the request, also where that is no message
        shows = {"input", *shows}.difference(implied_in(vars(case)))
        if case.messages:
            texts["conversation"] = case.transcript
    for field in ("input", "context", "reference"):
        texts[field] = getattr(case, field) if field in shows else None
    return texts


def pictures_of(case: Case, shows: Collection[str]) -> dict[int, Image]:
    """By their numbers. Those in the conversation or the output are seen along with it."""
    shown = case.images if "images" in shows else images_in(case) if "messages" in shows else ()
    keys = {*(image.key for image in shown), *pictures_in_output(case)}
    return {number: image for number, image in enumerate(case.images, 1) if image.key in keys}


def pictures_in_output(case: Case) -> list[str]:
    messages = case.messages or ()
    at = answer_at(messages, case.output)
    return list(messages[at].get("images", ())) if at < len(messages) else []


def before_the_answer(case: Case) -> Case:
    """The case without the assistant's last reply, and without what came after that."""
    if not case.messages:
        return case
    at = answer_at(case.messages, case.output)
    if answer_at(case.messages) == len(case.messages) - 1:  # even if the output was rewritten
        at = len(case.messages) - 1
    return case.model_copy(update={"messages": case.messages[:at], "output": case.output})


def with_answers(case: Case, output: str, reference: str) -> Case:
    """The case as if the assistant had said `output`."""
    update: dict[str, object] = {"output": output, "reference": reference}
    if case.messages:
        earlier = before_the_answer(case).messages or ()
        update["messages"] = [*earlier, {"role": "assistant", "content": output}]
    return case.model_copy(update=update)


def reply_in(reference: str) -> str:
    """A reference that is a conversation is kept as JSON. Its answer is the last reply."""
    with suppress(InputError):
        if is_conversation(messages := read_data(reference)):
            return Case(messages=messages).output
    return reference
