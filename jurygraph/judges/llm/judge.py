"""A chat model as a judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from jurygraph.core.case import Case
from jurygraph.core.checks import Flag, NonBlank, checked
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.criteria import (
    FIRST_NAMES,
    READY_MADE,
    Criteria,
    read_criteria,
)
from jurygraph.judges.llm.examples import Example
from jurygraph.judges.llm.prompts import judge_opening, show_case
from jurygraph.judges.llm.scales import Graded, Labelled, Numeric, PassFail, Scale
from jurygraph.judges.llm.view import check_has, read_sees
from jurygraph.models.calling import Model, Models
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import built_in
from jurygraph.voting.strategies import MARK


class LLMJudge(Judge):
    """Asks a model whether the output meets `criteria`.

    `criteria` is your own text, or `correctness`, `groundedness` (or `faithfulness`), `relevance`,
    `code_quality`, `task_completion`, `tool_use`, `instruction_following`, `safety` or
    `helpfulness`. The model says pass or fail, unless you give a `scale` such as `(1, 5)` or
    `labels` mapped to scores; then the score, from 0 to 1, passes from `threshold`. With
    `graded`, it picks one of five grades whose meanings are written out, and the top two pass.
    `sees` names the fields that the model sees beside the output, and `metadata` the keys of the
    case's metadata. `timeout` is in seconds, for each try.

    >>> LLMJudge("The output is polite.", model="ollama:llama3.2", scale=(1, 5), threshold=0.75)
    """

    volatile = False
    calls = (1, 1)

    @checked
    def __init__(
        self,
        criteria: NonBlank,
        *,
        model: Models | None = None,
        scale: tuple[float, float] | None = None,
        labels: Mapping[str, float] | None = None,
        threshold: float | None = None,
        examples: Sequence[Example | Mapping[str, Any]] | None = None,
        sees: Sequence[str] | None = None,
        metadata: Sequence[str] = (),
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
        graded: Flag = False,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        # Two underscores, as users' subclasses are apt to have a `_model` of their own.
        self.__scale = _choose_scale(scale, labels, threshold, graded)
        self.gives_grades = graded
        self.scored = not isinstance(self.__scale, PassFail)
        self.shown_metadata = [metadata] if isinstance(metadata, str) else list(metadata)
        self.shown_fields = read_sees(sees)
        brief = read_criteria(criteria).seeing(self.shown_fields)
        self.needed_fields = (*brief.needs, *(self.shown_fields or ()))
        if examples is not None or self.scored:  # the ready-made examples pass and fail
            brief = brief._replace(examples=tuple(map(Example.of, examples or ())))
        self.__brief = brief
        try:
            self.__opening = judge_opening(brief, self.__scale, self.shown_metadata)
        except ValueError as error:
            raise InputError(f"An example's ruling doesn't fit this judge: {error}") from None
        self.__opening_with_input = self.__opening
        if brief.input_note:
            self.__opening_with_input = judge_opening(
                brief.with_input(), self.__scale, self.shown_metadata
            )
        fixed = self.prompt(Case(output=""))
        if criteria in READY_MADE and criteria not in FIRST_NAMES:
            bare = Criteria(criteria, examples=() if examples is None else brief.examples)
            fixed[:-1] = judge_opening(bare, self.__scale, self.shown_metadata)
        self.__fixed_part = digest([each.content for each in fixed])
        self.__labels = dict(labels or {})
        self.__model = Model(model, timeout=timeout, retries=retries)
        self.called_models = (self.__model,)
        self.model_cautions = Cautions(
            self.called_models,
            examples=bool(brief.examples),
            metadata=self.shown_metadata,
            as_measured=criteria not in READY_MADE and not self.scored,
        )

    def _derive_name(self) -> str:
        return self.criteria if self.criteria in FIRST_NAMES else "llm"

    def settings(self) -> Json:
        return {
            "type": "llm",
            "criteria": self.criteria,
            "prompt": self.__fixed_part[:12],
            "model": self.__model.settings,
            "metadata": self.shown_metadata,
            "labels": self.__labels,
            "threshold": self.__scale.threshold,
            **({} if self.shown_fields is None else {"sees": list(self.shown_fields)}),
            **({"graded": True} if self.gives_grades else {}),
        }

    def is_sure(self, judgment: Judgment) -> bool:
        return super().is_sure(judgment) and not (self.gives_grades and judgment.score == MARK)

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages that are sent for this case."""
        case = as_case(case)
        brief = self.__brief.for_case(case)
        opening = self.__opening_with_input if brief.input_note else self.__opening
        # Notes go with the case. In the opening, they would change the judge's fingerprint,
        # which policies and paused runs hold, and every stored answer's key.
        return [*opening, show_case(case, brief.shows, self.shown_metadata, brief.notes_on(case))]

    @built_in
    async def assess(self, case: Case) -> Judgment:
        check_has(case, self.__brief.needs)
        self.model_cautions.warn_once(self.name, case.metadata)
        site = CallSite.current()
        judgment, usage, model = await self.__model.ask(site, self.prompt(case), self.__scale.form)
        metadata = {"model": model, **judgment.metadata}
        return judgment.model_copy(update={"usage": usage, "metadata": metadata})


def _choose_scale(
    scale: tuple[float, float] | None,
    labels: Mapping[str, float] | None,
    threshold: float | None,
    graded: bool,
) -> Scale:
    if graded:
        if (scale, labels, threshold) != (None, None, None):
            raise InputError("graded has its own scale. Drop it, or scale, labels and threshold.")
        return Graded()
    if scale is not None and labels is not None:
        raise InputError("Give a scale or labels, not both.")
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InputError(
            f"threshold is a score from 0 to 1, not {threshold!r}. On a scale of 1 to 5, 4 is 0.75."
        )
    if scale is not None:
        return Numeric(scale, 0.5 if threshold is None else threshold)
    if labels is not None:
        return Labelled(labels, 0.5 if threshold is None else threshold)
    if threshold is not None:
        raise InputError("threshold needs a scale or labels: a pass or fail has no score.")
    return PassFail()
