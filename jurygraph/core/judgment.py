"""What a judge says of a case, and what a jury makes of it."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, Unpack

from pydantic import Discriminator, Field, Tag, computed_field, model_validator

from jurygraph.core.display import Displayed, renderers
from jurygraph.core.errors import Failure
from jurygraph.core.values import FORMAT, Metadata, Text, Value, check_format

Status = Literal["pass", "fail", "abstain", "error"]


class Usage(Value):
    """The model calls behind a result, whether they were made now or found in a store.

    `cost` is in US dollars, and None when the price of a model isn't known.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return total_usage([self, other])


def total_usage(usages: Iterable[Usage]) -> Usage:
    """Like `sum`, without building a model for each step."""
    calls = input_tokens = output_tokens = 0
    cost: float | None = 0.0
    for usage in usages:
        calls += usage.calls
        input_tokens += usage.input_tokens
        output_tokens += usage.output_tokens
        # Rounded, so that the order of the additions doesn't show in the last digits.
        cost = None if cost is None or usage.cost is None else round(cost + usage.cost, 12)
    return Usage(calls=calls, input_tokens=input_tokens, output_tokens=output_tokens, cost=cost)


def spent_on(error: Exception) -> Usage:
    """What the calls that ended in this error took."""
    return Usage.of(error.fields.get("usage", {})) if isinstance(error, Failure) else Usage()


class Cause(Value):
    """Why a judgment is an error: a short `kind` to count by, and a message to read."""

    kind: str
    message: Text


class _JudgmentArguments(TypedDict, total=False):
    """What the constructor takes, for type checkers: `passed` may stand in for `status`."""

    judge: str
    status: Status
    passed: bool
    score: float | None
    reasoning: str
    error: Cause | Mapping[str, str] | None
    usage: Usage | Mapping[str, float | None]
    metadata: Mapping[str, Any]


class _VerdictArguments(_JudgmentArguments, total=False):
    individual: Iterable["Judgment | Mapping[str, Any]"]
    skipped: Iterable[str]
    weights: Mapping[str, float]
    degraded: bool
    decided_by: str | None


class Judgment(Value, Displayed):
    """One judge's ruling on one case. It is true only if it passed.

    >>> Judgment(status="abstain", reasoning="Not my field.")
    >>> Judgment(passed=False, score=0.2, reasoning="The total is wrong.")
    """

    judge: Text = ""
    status: Status
    score: float | None = Field(default=None, ge=0, le=1)
    reasoning: Text = ""
    error: Cause | None = None
    usage: Usage = Usage()
    metadata: Metadata = Field(default_factory=dict)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.status == "pass"

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[_JudgmentArguments]) -> None: ...

    def __bool__(self) -> bool:
        return self.passed

    @model_validator(mode="before")
    @classmethod
    def _settle_status(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        fields = dict(fields)
        check_format(fields.pop("format", FORMAT), "This verdict")
        if "passed" in fields:
            passed = fields.pop("passed")
            if not isinstance(passed, bool):
                raise ValueError(f"passed must be True or False, not {passed!r:.40}")
            status = fields.setdefault("status", "pass" if passed else "fail")
            if (status == "pass") != passed:
                raise ValueError(f"passed={passed} contradicts status={status!r}")
        if fields.get("status") == "error" and not fields.get("error"):
            fields["error"] = {"kind": "error", "message": fields.get("reasoning", "")}
        return fields

    def walk(self) -> Iterator[tuple[tuple[str, ...], "Judgment"]]:
        """Every judgment in the tree, from this one down, with its path of seat names."""
        yield (), self

    def explain(self) -> str:
        """This ruling and every vote under it, one a line, with the reasons."""
        return renderers["text"](self)


class Verdict(Judgment):
    """The judgment of a jury or cascade, with the votes that led to it.

    `individual` holds the judgments of those asked, in seat order, and `skipped` names the
    rest. `degraded` says that it stands although a judge erred. `decided_by` names the stage
    that ended a cascade or the seat whose veto decided, and is None when the count did.
    """

    individual: list["Vote"] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)
    weights: dict[str, float] = Field(default_factory=dict)
    degraded: bool = False
    decided_by: str | None = None

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[_VerdictArguments]) -> None: ...

    def walk(self) -> Iterator[tuple[tuple[str, ...], Judgment]]:
        yield (), self
        for vote in self.individual:
            for path, judgment in vote.walk():
                yield (vote.judge, *path), judgment


def _kind_of(vote: object) -> str:
    is_verdict = "individual" in vote if isinstance(vote, Mapping) else isinstance(vote, Verdict)
    return "verdict" if is_verdict else "judgment"


Vote = Annotated[
    Annotated[Verdict, Tag("verdict")] | Annotated[Judgment, Tag("judgment")],
    Discriminator(_kind_of),
]
Verdict.model_rebuild()


def read_judgment(fields: Mapping[str, Any]) -> Judgment:
    """A judgment or a verdict from its plain JSON."""
    return Verdict.of(fields) if _kind_of(fields) == "verdict" else Judgment.of(fields)


def errored(kind: str, message: str, **fields: Any) -> Judgment:
    """An `error` judgment."""
    return Judgment(status="error", error=Cause(kind=kind, message=message), **fields)


def to_judgment(result: object) -> Judgment:
    """Read what a function returned. Truthiness is never consulted: "false" is no pass."""
    if isinstance(result, Judgment):
        return result
    if getattr(result, "shape", None) == () and hasattr(result, "item"):  # a NumPy scalar
        result = result.item()
    if isinstance(result, bool):
        return Judgment(passed=result)
    if isinstance(result, numbers.Real) and 0 <= (score := float(result)) <= 1:
        return Judgment(passed=score >= 0.5, score=score)
    raise Failure(
        "bad_result",
        f"Returned {result!r:.80}. Return a bool, a score from 0 to 1 or a Judgment.",
    )
