"""A case as it was before anybody answered it."""

from jurygraph.core.case import Case, images_in
from jurygraph.core.errors import InputError
from jurygraph.core.transcripts import implied_fields


def unanswered(case: Case) -> Case:
    """Its output is empty, and its conversation, if it has one, ends with the user's request.

    A reply after that is an earlier app's, or the right one. A label is about that reply.
    """
    fields = dict(case) | {"output": "", "label": None}
    if messages := list(case.messages or ()):
        asked = [at for at, each in enumerate(messages) if each["role"] == "user"]
        if case.input and not (asked and case.input == messages[asked[-1]]["content"]):
            messages.append({"role": "user", "content": case.input})  # they are its history
        else:
            messages = messages[: asked[-1] + 1] if asked else []
        if case.context == implied_fields(case.messages or ())["context"]:
            fields["context"] = None
        beside = [image for image in case.images if image not in images_in(case)]
        fields |= {"messages": messages or None, "images": beside}
    question = Case.of(fields)
    if not ((question.input or "").strip() or question.images):
        raise InputError("there is no input for the task. Fill it in, or remove the row.")
    return question
