"""A chat model as a judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json, digest
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.criteria import READY_MADE, Example, read_criteria
from jurygraph.judges.llm.prompts import judge_opening, show_case
from jurygraph.judges.llm.scales import Labelled, Numeric, PassFail, Scale
from jurygraph.models.calling import Model, Models
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import built_in


class LLMJudge(Judge):
    """Asks a model whether the output meets `criteria`.

    `criteria` is your own text, or `correctness`, `groundedness`, `relevance` or `code_quality`.
    The model says pass or fail, unless you give a `scale` such as `(1, 5)` or `labels` mapped to
    scores; then the score, from 0 to 1, passes from `threshold`. `metadata` names the keys of a
    case's metadata that the model sees. `timeout` is in seconds, for each try.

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
        metadata: Sequence[str] = (),
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        # Two underscores, as users' subclasses are apt to have a `_model` of their own.
        self.__scale = _choose_scale(scale, labels, threshold)
        self.scored = not isinstance(self.__scale, PassFail)
        self.shown_metadata = [metadata] if isinstance(metadata, str) else list(metadata)
        brief = read_criteria(criteria)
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
        self.__fixed_part = digest([each.content for each in self.prompt(Case(output=""))])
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
        return self.criteria if self.criteria in READY_MADE else "llm"

    def settings(self) -> Json:
        return {
            "type": "llm",
            "criteria": self.criteria,
            "prompt": self.__fixed_part[:12],
            "model": self.__model.settings,
            "metadata": self.shown_metadata,
            "labels": self.__labels,
            "threshold": self.__scale.threshold,
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages that are sent for this case."""
        case = Case.of(case)
        brief = self.__brief.for_case(case)
        shown = show_case(case, brief.shows, self.shown_metadata)
        if not brief.input_note:
            return [*self.__opening, HumanMessage(shown)]
        # The note goes with the case. In the opening, it would change the judge's fingerprint,
        # which policies and paused runs hold, and every stored answer's key.
        return [*self.__opening_with_input, HumanMessage(f"{brief.input_note}\n{shown}")]

    @built_in
    async def assess(self, case: Case) -> Judgment:
        for field in self.__brief.needs:
            if not getattr(case, field):
                raise Failure("missing_field", f"The case has no {field}, which this judge needs.")
        self.model_cautions.warn_once(self.name, case.metadata)
        site = CallSite.current()
        judgment, usage, model = await self.__model.ask(site, self.prompt(case), self.__scale.form)
        metadata = {"model": model, **judgment.metadata}
        return judgment.model_copy(update={"usage": usage, "metadata": metadata})


def _choose_scale(
    scale: tuple[float, float] | None, labels: Mapping[str, float] | None, threshold: float | None
) -> Scale:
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
