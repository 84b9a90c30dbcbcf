"""What a pick comes to."""

from collections.abc import Mapping
from typing import Any, Generic

from pydantic import computed_field, model_validator

from jurygraph.core.case import Case
from jurygraph.core.judgment import Usage, Verdict
from jurygraph.core.values import Value
from jurygraph.juries.picking.drafts import Draft
from jurygraph.voting.procedure import is_degraded, summarise


class Picked(Value, Generic[Draft]):
    """The best of several drafts. It is true only if one of them passed.

    `drafts`, `verdicts` and `scores` are in the order given. `order` holds their indexes, from the
    best draft to the worst, and those that passed come first. `tied` says that another draft did
    as well as the best one. `usage` counts identical drafts once.

    >>> ranking = jury.pick(["Paris.", "Lyon."], input="What is the capital of France?")
    >>> reply = ranking.best if ranking else "A person will follow up."
    """

    drafts: list[Draft]
    verdicts: list[Verdict]
    scores: list[float]
    order: list[int]
    tied: bool
    usage: Usage

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.verdicts[self.order[0]].passed

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> Draft | None:
        """The best draft that passed, or None if none did."""
        return self.drafts[self.order[0]] if self.passed else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def degraded(self) -> bool:
        """Whether a judge erred, so that some draft may have deserved a better place."""
        return any(map(is_degraded, self.verdicts))

    @model_validator(mode="before")
    @classmethod
    def _drop_what_follows(cls, fields: Any) -> Any:
        """So that it can read its own `to_dict`."""
        if not isinstance(fields, Mapping):
            return fields
        return {key: fields[key] for key in fields if key not in cls.model_computed_fields}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Picked: {self._headline()}>"

    def __str__(self) -> str:
        lines = [self._headline()]
        for at in self.order:
            status, score = self.verdicts[at].status, self.scores[at]
            lines.append(f"  [{at}] {status:<7} {score:.2f}  {_preview(self.drafts[at])}")
        return "\n".join(lines)

    def _headline(self) -> str:
        outcome = f"Draft {self.order[0]} is the best" if self.passed else "No draft passed"
        if self.tied:
            outcome += ", in a tie"
        if self.degraded:
            outcome += ", but a judge erred"
        return f"{outcome} ({summarise(self.verdicts)})"


def _preview(draft: object) -> str:
    fields = dict(draft) if isinstance(draft, Case | Mapping) else {}
    shown = repr(fields.get("output", draft))
    return shown if len(shown) <= 70 else f"{shown[:69]}…"
