"""A rubric as a judge: a model rules on each item apart, and the points are added up."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any

from langchain_core.messages import BaseMessage
from pydantic import Field

from jurygraph.core.case import Case
from jurygraph.core.checks import Must, NonBlank, checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment, Status, Verdict, errored, total_usage
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.prompts import checklist_prompt
from jurygraph.judges.llm.rubrics import MAX_ITEMS, Item, read_items
from jurygraph.judges.llm.scales import PassFail
from jurygraph.judges.llm.view import ALL_FIELDS, read_sees
from jurygraph.models.calling import Model, Models
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import built_in
from jurygraph.voting.procedure import cause_of, summarise
from jurygraph.voting.strategies import exact

_Share = Annotated[
    float, Must(Annotated[float, Field(gt=0, le=1)], "a share of the points, above 0 and up to 1")
]
_FORM = PassFail().form


class Checklist(Judge):
    """Asks a model about each item apart, and gives a `Verdict` with a vote for each.

    An item is a statement about the output, or `{"criterion": …, "points": …}`; one with negative
    points describes a fault. `per_case` names the key of the metadata that has each case's own
    items. The score is the points won, less those lost, as a share of all that could be won. It
    passes from `threshold`, so by default only if every item does.

    >>> Checklist(["Names the dose.", {"criterion": "Gives a diagnosis.", "points": -5}], model=m)
    """

    volatile = False
    calls_in_turn = 1

    @checked
    def __init__(
        self,
        items: Sequence[str | Mapping[str, Any]] | None = None,
        *,
        per_case: NonBlank | None = None,
        model: Models | None = None,
        threshold: _Share = 1.0,
        sees: Sequence[str] | None = None,
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.items = read_items([] if items is None else items)
        if not (self.items or per_case):
            raise InputError(
                "A checklist needs `items`, or `per_case` to read them from each case."
            )
        if len({item.criterion for item in self.items}) < len(self.items):
            raise InputError("Two of the items are the same. Keep one, with the points of both.")
        self.per_case, self.threshold = per_case, threshold
        self.shown_fields = read_sees(sees)
        self.needed_fields = (
            *(self.shown_fields or ()),
            *([f"metadata.{per_case}"] if per_case else ()),
        )
        fixed = len(self.items)
        self.calls = (fixed + 1, fixed + MAX_ITEMS) if per_case else (fixed, fixed)
        self.__model = Model(model, timeout=timeout, retries=retries)
        self.called_models = (self.__model,)
        self.model_cautions = Cautions(self.called_models)

    def settings(self) -> Json:
        return {
            "type": "checklist",
            "items": [list(item) for item in self.items],
            "per_case": self.per_case,
            "prompt": digest([each.content for each in self.__prompt(Case(output=""), "")])[:12],
            "model": self.__model.settings,
            "sees": self.shown_fields and list(self.shown_fields),
            "threshold": self.threshold,
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages of the first item's call."""
        case = as_case(case)
        try:
            first, *_ = self.__items_of(case).values()
        except Failure:
            return self.__prompt(case, "")
        return self.__prompt(case, first.criterion)

    def __prompt(self, case: Case, criterion: str) -> list[BaseMessage]:
        shows = ALL_FIELDS if self.shown_fields is None else self.shown_fields
        return checklist_prompt(criterion, case, shows)

    def __items_of(self, case: Case) -> dict[str, Item]:
        """By their votes' names. A case's own go by number, or each would get a column."""
        items = {item.criterion: item for item in self.items}
        if self.per_case is None:
            return items
        try:
            own = read_items(case.metadata.get(self.per_case) or [])
        except InputError as error:
            raise Failure("bad_rubric", f"The metadata {self.per_case!r}: {error}") from None
        if not own:
            raise Failure("missing_field", f"The case has no items under {self.per_case!r}.")
        names = (f"item {number}" for number in range(1, 2 * MAX_ITEMS + 1))
        return items | dict(zip((name for name in names if name not in items), own, strict=False))

    @built_in
    async def assess(self, case: Case) -> Verdict:
        items = self.__items_of(case)
        self.model_cautions.warn_once(self.name, case.metadata)
        prompts = [self.__prompt(case, item.criterion) for item in items.values()]
        answers = await self.__model.ask_each(CallSite.current(), prompts, _FORM)
        votes = {}
        for (name, item), answer in zip(items.items(), answers, strict=True):
            if isinstance(answer, Failure):
                vote = errored(answer.kind, redact(answer.message), **answer.fields)
            else:
                about = {"usage": answer.usage, "metadata": {"model": answer.model}}
                vote = answer.value.model_copy(update=about)
            votes[name] = _as_vote(name, item, vote)
        return _verdict(items, votes, Fraction(exact(self.threshold)))


def _as_vote(name: str, item: Item, answer: Judgment) -> Judgment:
    """The model said whether the statement holds. For a fault, that is a fail."""
    status, reasoning = answer.status, answer.reasoning
    if item.points < 0 and status in ("pass", "fail"):
        status = "fail" if status == "pass" else "pass"
    if name != item.criterion:
        reasoning = f"[{item.criterion}] {reasoning}"
    metadata = answer.metadata | item._asdict()
    update = {"judge": name, "status": status, "reasoning": reasoning, "metadata": metadata}
    return answer.model_copy(update=update)


def _verdict(items: dict[str, Item], votes: dict[str, Judgment], threshold: Fraction) -> Verdict:
    """It has to hold whichever way the items without a ruling would have gone."""
    points = {name: Fraction(exact(item.points)) for name, item in items.items()}
    # Of nothing but faults, the score is the share of their points that wasn't lost.
    full = sum(each for each in points.values() if each > 0) or -sum(points.values())

    def score(*losing: Status) -> Fraction:
        lost = sum(abs(points[name]) for name, vote in votes.items() if vote.status in losing)
        return max(Fraction(full - lost, full), Fraction(0))

    lowest, highest = score("fail", "abstain", "error"), score("fail")
    has_error = any(vote.error for vote in votes.values())
    status: Status = "error" if has_error else "abstain"
    if lowest >= threshold or highest < threshold:
        status = "pass" if lowest >= threshold else "fail"
    return Verdict(
        status=status,
        score=round(float(lowest), 9) if status in ("pass", "fail") else None,
        reasoning=f"checklist: {summarise(list(votes.values()))}",
        error=cause_of(votes) if status == "error" else None,
        usage=total_usage(vote.usage for vote in votes.values()),
        individual=votes.values(),
        weights={name: abs(item.points) for name, item in items.items()},
        degraded=has_error and status != "error",
    )
