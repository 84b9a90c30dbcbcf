"""A model's thinking, which Claude takes back only after the very messages that it followed.

Thinking may be left out from the start of a conversation or from its end, but not in between.
"""

from langchain_core.messages import BaseMessage

_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


def has_thinking(message: BaseMessage) -> bool:
    return any(map(_is_thinking, message.content if isinstance(message.content, list) else ()))


def without_thinking(message: BaseMessage) -> BaseMessage:
    if not has_thinking(message):
        return message
    kept = [block for block in message.content if not _is_thinking(block)]
    return message.model_copy(update={"content": kept or ""})


def is_refused_thinking(error: Exception) -> bool:
    return "Invalid `signature` in `thinking` block" in str(error)


def _is_thinking(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    if block.get("type") == "non_standard":
        return _is_thinking(block.get("value"))
    # OpenAI's is bound to nothing before it, and is needed by the item after it.
    is_openais = str(block.get("id")).startswith("rs_")
    return block.get("type") in _TYPES and not is_openais
