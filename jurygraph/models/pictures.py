"""Pictures in a prompt, and making sure that no model rules without having seen them."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from jurygraph.core.errors import Failure
from jurygraph.core.images import Image
from jurygraph.core.values import Json

# Some servers drop a picture without a word. Then only the model can tell us.
_UNSEEN = "PICTURE_NOT_VISIBLE"
_NOTE = (
    "The pictures above are part of the material. If you can't see one of them, don't guess: "
    f"write {_UNSEEN} in your reply."
)


def with_pictures(text: str, pictures: Mapping[int, Image]) -> HumanMessage:
    """The text, after the pictures with their numbers, as LangChain's standard blocks."""
    if not pictures:
        return HumanMessage(text)
    blocks: list[Any] = []
    for number, image in pictures.items():
        blocks += [{"type": "text", "text": f"Picture {number}:\n"}, _block(image)]
    return HumanMessage([*blocks, {"type": "text", "text": f"{_NOTE}\n\n{text}"}])


def _block(image: Image) -> Json:
    if image.is_missing:
        raise Failure("no_vision", "A picture of the case is missing, or can't be read.")
    if image.data is None:
        return {"type": "image", "url": image.url}
    return {"type": "image", "base64": b64encode(image.data).decode(), "mime_type": image.mime_type}


def pictures_in(messages: Sequence[BaseMessage]) -> list[Json]:
    blocks = (
        block for each in messages if isinstance(each.content, list) for block in each.content
    )
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == "image"]


def has_url(messages: Sequence[BaseMessage]) -> bool:
    return any("url" in block for block in pictures_in(messages))


def cannot_see(model: str, cause: str) -> Failure:
    return Failure(
        "no_vision",
        f"{model} {cause}, so it gave no ruling. Use a model that can see, or leave the pictures "
        "out with `sees`.",
    )


def check_seen(reply: AIMessage, model: str) -> None:
    however_spelled = _UNSEEN.replace("_", r"[\\_ ]+")
    if re.search(however_spelled, f"{reply.text}{reply.tool_calls}", re.IGNORECASE):
        raise cannot_see(model, "says that it can't see the picture")
