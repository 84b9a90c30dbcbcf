"""A model's message as plain JSON, and back again just as the provider signed it."""

from base64 import b64decode, b64encode
from copy import deepcopy
from typing import cast

from langchain_core.messages import AIMessage, message_to_dict, messages_from_dict

from jurygraph.core.values import Json, plain


def as_json(message: AIMessage) -> Json:
    kept = message_to_dict(message)
    for thought in _thoughts(kept):
        if isinstance(thought.get("redacted_content"), bytes):
            thought["base64"] = b64encode(thought.pop("redacted_content")).decode()
    return dict(plain(kept))


def from_json(kept: Json) -> AIMessage:
    kept = deepcopy(kept)
    for thought in _thoughts(kept):
        if "base64" in thought:
            thought["redacted_content"] = b64decode(thought.pop("base64"))
    return cast(AIMessage, messages_from_dict([kept])[0])


def _thoughts(kept: Json) -> list[Json]:
    """Bedrock's blocks of reasoning, which hold bytes where it is encrypted."""
    content = kept["data"]["content"]
    blocks = (
        [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    )
    return [each for block in blocks if isinstance(each := block.get("reasoning_content"), dict)]
