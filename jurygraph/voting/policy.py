"""The numbers of a fitted policy, and the certificate that is sealed to them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from jurygraph.core.errors import InputError
from jurygraph.core.values import Text, Value, check_format, digest
from jurygraph.voting.evidence import Evidence, Member, log_odds

MOST_JUDGES = 12
POLICY_FORMAT = 1

CostUnit = Literal["dollars", "tokens", "calls"]
Bars = tuple[float, float]
"""The log-odds at or under which a case fails, and those from which it passes."""
_LogOdds = Annotated[float, Field(ge=-1e9, le=1e9)]


# A field that 0.1.0 lacks is saved only when it is used. So that release opens every policy that
# it can follow, refuses any other for its unknown field, and its seals still hold.
def _is_none(value: object) -> bool:
    return value is None


def bars_of(min_probability: float, min_pass_probability: float | None = None) -> Bars:
    return -log_odds(min_probability), log_odds(max(min_probability, min_pass_probability or 0))


class Certificate(Value):
    """Whether the policy was shown to keep `max_error` and `max_false_pass`, and on what.

    `tested` cases took no part in the fit. The policy `decided` some, with so many `errors`.
    With `max_false_pass`, it gave so many `false_passes` to those that were `labelled_fail`.
    `seal` ties these figures to the policy that was tested.
    """

    certified: bool
    max_error: float | None = Field(default=None, gt=0, lt=1)
    max_false_pass: float | None = Field(default=None, gt=0, lt=1, exclude_if=_is_none)
    confidence: float = Field(gt=0, lt=1)
    tested: int
    decided: int = 0
    errors: int = 0
    labelled_fail: int | None = Field(default=None, exclude_if=_is_none)
    false_passes: int | None = Field(default=None, exclude_if=_is_none)
    seal: str = ""

    def seal_for(self, policy: "FittedPolicy") -> str:
        certified = policy.model_copy(update={"certificate": self})
        return digest(certified.id, self.model_dump(exclude={"seal"}))[:12]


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
    min_pass_probability: float | None = Field(default=None, ge=0.5, lt=1, exclude_if=_is_none)
    min_gain: float = Field(default=0, ge=0)
    cost_unit: CostUnit = "calls"
    bias: _LogOdds = 0
    by: Text | None = Field(default=None, exclude_if=_is_none)
    intercepts: dict[Text, _LogOdds] = Field(default={}, exclude_if=lambda slices: not slices)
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
        if bool(self.by) != bool(self.intercepts):
            raise ValueError("by and intercepts go together")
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
        newer = {
            "required": self.required,
            "by": self.by,
            "intercepts": self.intercepts,
            "min_pass_probability": self.min_pass_probability,
            "only_its_slices": bool(self.by and self.certificate),
            "limits_false_passes": self.limits_false_passes,
        }
        # A policy that 0.1.0 could have saved keeps the id that its certificate was sealed with.
        if used := {name: value for name, value in newer.items() if value}:
            parts += [used, [member.name for member in self.judges]]
        return digest(*parts)[:12]

    @property
    def limits_false_passes(self) -> bool:
        """Whether it was fitted with `max_false_pass`, so that an abstention must not pass."""
        return self.certificate is not None and self.certificate.max_false_pass is not None

    @property
    def bars(self) -> Bars:
        return bars_of(self.min_probability, self.min_pass_probability)

    @property
    def lone_judge(self) -> str | None:
        """The judge whose own vote it follows, if the others only stand in for that one."""
        if not self.judges or self.by or any(member.weight for member in self.judges[1:]):
            return None
        first = self.judges[0]
        follows = first.reads == "vote" and self.bias < 0 < self.bias + first.weight
        return first.name if follows else None

    def check_fitted(self) -> None:
        if not self.judges and not self.certificate:
            raise InputError(f"This policy has no judges to ask. {self.note}".strip())
