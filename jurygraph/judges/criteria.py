"""Ready-made criteria. `LLMJudge` takes one by its name."""

from typing import NamedTuple

from jurygraph.core.case import Case
from jurygraph.core.values import Text, Value


class Example(Value):
    """A case and the ruling on it, which shows a model judge what is wanted.

    `ruling` is `pass` or `fail`, a point on the judge's scale, or one of its labels.
    """

    case: Case
    reasoning: Text
    ruling: str | bool | int | float


class Criteria(NamedTuple):
    text: str
    shows: tuple[str, ...] = ("input", "context", "reference")
    """The fields of a case that the judge sees beside the output."""
    needs: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()


READY_MADE = {
    "correctness": Criteria(
        "The output answers the input correctly. If there is a reference, the output agrees "
        "with it on every fact; the wording may differ.",
    ),
    "groundedness": Criteria(
        "Every claim in the output is stated in the context or follows from it.",
        shows=("context",),
        needs=("context",),
    ),
    "relevance": Criteria(
        "The output addresses what the input asks for.", shows=("input",), needs=("input",)
    ),
    "code_quality": Criteria(
        "The code in the output does what it is meant to, handles errors and edge cases, and is "
        "easy to read.",
    ),
}
