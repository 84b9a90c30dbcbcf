"""A fitted policy: what it holds, and how it is saved, read and replayed."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Verdict
from jurygraph.core.values import Text, Value, check_format, digest
from jurygraph.voting.evidence import Evidence, Member

MOST_JUDGES = 12
_FORMAT = 1
_MOST_BYTES = 1_000_000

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

    def _seal_for(self, policy: "Policy") -> str:
        return digest(policy._id, self.model_dump(exclude={"seal"}))[:12]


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


class Policy(Value):
    """Whom to ask, in what order, how to weigh their votes, and when to stop.

    `calibrate` fits one. It asks its `judges` in turn until more would add less than `min_gain`
    of accuracy for a unit of cost, and decides if either outcome has `min_probability`.
    Before them it asks the `required` seats, and passes no case unless each of those does.
    `seats` has every judge seen at the fit, with its fingerprint where that was known.

    >>> calibrate("votes.csv").save("policy.json")
    >>> Jury(judges, strategy=Policy.load("policy.json"))
    """

    format: int = _FORMAT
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
            check_format(fields.get("format", _FORMAT), "This policy", _FORMAT)
        return fields

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        for names in ([member.name for member in self.judges], self.required):
            if len(self.seats.keys() & names) < len(names):
                raise ValueError("each of the judges must be in seats, and be listed once")
        for size, member in enumerate(self.judges, 1):
            if len(member.covariance) != size:
                raise ValueError(f"judge {size}, {member.name!r}, needs {size} covariances")
        _ = self._evidence  # which refuses an impossible covariance
        if (proof := self.certificate) and proof.certified and proof.seal != proof._seal_for(self):
            raise ValueError(
                "its numbers were edited after it was certified. Calibrate again, or remove the "
                "certificate"
            )
        return self

    @property
    def order(self) -> list[str]:
        """The names of the judges that it may ask, first to last."""
        return list(dict.fromkeys([*self.required, *(member.name for member in self.judges)]))

    @cached_property
    def diagnosis(self) -> Any:
        """The `Diagnosis` of the votes that it was fitted on. A saved policy doesn't keep it."""
        return None

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.judges, self.bias)

    @property
    def _id(self) -> str:
        members = [(m.reads, m.weight, m.cost, m.mean, m.covariance) for m in self.judges]
        numbers = [self.bias, self.min_gain, self.min_probability]
        parts: list[Any] = [members, [float(number) for number in numbers]]
        if self.required:  # a policy without any keeps the id that its certificate was sealed with
            parts.append(self.required)
        return digest(*parts)[:12]

    def replay(self, votes: Any) -> list[Verdict]:
        """One verdict for each row of recorded votes, just as a jury would have given it.

        `votes` is whatever `calibrate` takes, with or without labels.
        """
        from jurygraph.datasets.votes import replay

        return replay(self, votes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as JSON."""
        from jurygraph.datasets.writing import replacing

        self._check_fitted()
        with replacing(path) as file:
            print(json.dumps(self.to_dict(), indent=2, ensure_ascii=False), file=file)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a policy that `save` wrote. It needs neither NumPy nor scikit-learn."""
        try:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(_MOST_BYTES + 1)
            if len(data) > _MOST_BYTES:
                raise ValueError("it is over 1 MB")
            fields = json.loads(data)
            if not (isinstance(fields, dict) and "format" in fields):
                raise ValueError("it has no format")
        except OSError as error:
            raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} is not a policy ({error!s:.100}). Make one with `jurygraph calibrate`."
            ) from None
        check_format(fields["format"], f"The policy {path}", _FORMAT)
        try:
            return cls.of(fields)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the policy and its diagnosis as one HTML page, which needs no network."""
        from jurygraph.reports.calibration import write_page

        write_page(path, self, self.diagnosis)

    def _check_fitted(self) -> None:
        if not self.judges and not self.certificate:
            raise InputError(f"This policy has no judges to ask. {self.note}".strip())

    def __repr__(self) -> str:
        if not self.judges:
            return f"Policy(abstains on every case: {self.note})"
        bound = f", max_error={self.certificate.max_error}" if self.certificate else ""
        required = f", required={list(self.required)}" if self.required else ""
        return f"Policy(order={self.order}{required}{bound})"

    def __str__(self) -> str:
        from jurygraph.reports.calibration import as_text

        return as_text(self, self.diagnosis)

    def _repr_html_(self) -> str:
        from jurygraph.reports.calibration import as_html

        return as_html(self, self.diagnosis)
