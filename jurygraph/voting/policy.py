"""The numbers of a fitted policy, and the certificate that is sealed to them."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jurygraph.core.errors import InputError
from jurygraph.core.values import Text, Value, check_format, digest
from jurygraph.voting.evidence import Evidence, Member

MOST_JUDGES = 12
POLICY_FORMAT = 1

CostUnit = Literal["dollars", "tokens", "calls"]


class Certificate(Value):
    """Whether the error among decided cases was shown to be under `max_error`, and on what.

    `tested` cases took no part in the fit. The policy `decided` some, with so many `errors`.
    `seal` ties these figures to the policy that was tested.
    """

    certified: bool
    max_error: float = Field(gt=0, lt=1)
    confidence: float = Field(gt=0, lt=1)
    tested: int
    decided: int = 0
    errors: int = 0
    seal: str = ""

    def seal_for(self, policy: "FittedPolicy") -> str:
        return digest(policy.id, self.model_dump(exclude={"seal"}))[:12]


class Measured(Value):
    """How the whole fitting procedure did in cross-validation on `cases` labelled cases.

    A fold that gave no policy, as when it could certify nothing, is left out.
    `coverage` is the share decided, and `accuracy` is among those, or None if there were none.
    `stated` is the accuracy that its own probabilities promised. `false_pass` is the share of all
    the cases labelled fail that it passed, and `false_fail` the reverse. `calls` (judges asked)
    and `cost` are means for a case.
    """

    cases: int
    coverage: float
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    stated: float | None
    false_pass: float | None
    false_fail: float | None
    calls: float
    cost: float


class FittedPolicy(Value):
    """Whom to ask, in what order, how to weigh their votes, and when to stop.

    Users meet it as `Policy`, which describes the fields and adds files, replay and reports.
    """

    format: int = POLICY_FORMAT
    note: Text = ""
    """Why the policy has no judges, if it has none."""
    certificate: Certificate | None = None
    measured: Measured | None = None
    min_probability: float = Field(default=0.5, ge=0.5, lt=1)
    min_gain: float = Field(default=0, ge=0)
    cost_unit: CostUnit = "calls"
    bias: float = Field(default=0, ge=-1e9, le=1e9)
    # Not saved when empty, so that earlier releases can open every policy that they could follow.
    required: tuple[Text, ...] = Field(default=(), exclude_if=lambda seats: not seats)
    judges: tuple[Member, ...] = Field(max_length=MOST_JUDGES)
    seats: dict[Text, str | None]

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, fields: Any) -> Any:
        if isinstance(fields, Mapping):
            check_format(fields.get("format", POLICY_FORMAT), "This policy", POLICY_FORMAT)
        return fields

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        for names in ([member.name for member in self.judges], self.required):
            if len(self.seats.keys() & names) < len(names):
                raise ValueError("each of the judges must be in seats, and be listed once")
        for size, member in enumerate(self.judges, 1):
            if len(member.covariance) != size:
                raise ValueError(f"judge {size}, {member.name!r}, needs {size} covariances")
        Evidence(self.judges, self.bias)  # which refuses an impossible covariance
        if (proof := self.certificate) and proof.certified and proof.seal != proof.seal_for(self):
            raise ValueError(
                "its numbers were edited after it was certified. Calibrate again, or remove the "
                "certificate"
            )
        return self

    @property
    def order(self) -> list[str]:
        """The names of the judges that it may ask, first to last."""
        return list(dict.fromkeys([*self.required, *(member.name for member in self.judges)]))

    @property
    def id(self) -> str:
        members = [(m.reads, m.weight, m.cost, m.mean, m.covariance) for m in self.judges]
        numbers = [self.bias, self.min_gain, self.min_probability]
        parts: list[Any] = [members, [float(number) for number in numbers]]
        if self.required:  # a policy without any keeps the id that its certificate was sealed with
            parts.append(self.required)
        return digest(*parts)[:12]

    def check_fitted(self) -> None:
        if not self.judges and not self.certificate:
            raise InputError(f"This policy has no judges to ask. {self.note}".strip())
