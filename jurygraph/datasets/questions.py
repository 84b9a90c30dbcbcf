"""A case as it was before anybody answered it."""

from jurygraph.core.case import Case, images_in
from jurygraph.core.errors import InputError
from jurygraph.core.transcripts import implied_fields
from jurygraph.core.values import Json
from jurygraph.datasets.columns import field_of, map_option


def unanswered(case: Case) -> Case:
    """Its output is empty, and its conversation, if it has one, ends with the user's request.

    A reply after that is an earlier app's, or the right one. A label is about that reply.
    """
    metadata = {key: value for key, value in case.metadata.items() if field_of(key) != "output"}
    fields = dict(case) | {"output": "", "label": None, "metadata": metadata}
    if case.messages:
        if case.context == implied_fields(case.messages)["context"]:
            fields["context"] = None
        beside = [image for image in case.images if image not in images_in(case)]
        fields |= {"messages": _up_to_request(list(case.messages), case.input), "images": beside}
    question = Case.of(fields)
    if not ((question.input or "").strip() or question.images):
        raise InputError("there is no input for the task. Fill it in, or remove the row.")
    return question


def _up_to_request(messages: list[Json], input: str | None) -> list[Json]:
    asked = [at for at, each in enumerate(messages) if each["role"] == "user"]
    if not asked:
        instructions = [each for each in messages if each["role"] == "system"]
        return [*instructions, {"role": "user", "content": input or ""}]
    last = asked[-1]
    *earlier, request = (messages[at]["content"].strip() for at in asked)
    wanted = (input or "").strip()
    if wanted != request and (wanted in earlier or wanted not in request):
        raise InputError(
            "the input is not the conversation's last request, so the task would answer another "
            "question, or see the right answer. End the conversation with the input, or ignore "
            f"one of them, as with {map_option('messages', '')}."
        )
    return messages[: last + 1]
