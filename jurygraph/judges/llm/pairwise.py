"""A model compares the output with the reference."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, checked
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Judgment, Status, spent_on, total_usage
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.criteria import warn_if_one_word
from jurygraph.judges.llm.prompts import pairwise_prompt
from jurygraph.judges.llm.view import (
    ALL_FIELDS,
    before_the_answer,
    pictures_in_output,
    read_sees,
    reply_in,
    with_answers,
)
from jurygraph.models.calling import Model, Models
from jurygraph.models.reading import Form
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import built_in

_CRITERIA = "The better answer does what the input asks, correctly and completely."


def _read(fields: Json) -> tuple[str, str]:
    better = str(fields["better"]).strip().casefold().removeprefix("answer").strip(" _")
    if better not in ("a", "b", "tie"):
        raise ValueError(f'"better" must be "A", "B" or "tie", not {fields["better"]!r:.60}.')
    return better, str(fields.get("reasoning") or "")


_FORM = Form(
    "comparison",
    {"reasoning": {"type": "string"}, "better": {"type": "string", "enum": ["A", "B", "tie"]}},
    "better",
    _read,
    prose=True,
)


class PairwiseJudge(Judge):
    """Is the output better than the case's `reference`?

    Models favour one position, so it asks in both orders. It passes or fails when the two
    answers agree, and abstains when they differ or both call a tie. It sees a conversation up to
    the output, as the rest would give away which answer is which.
    """

    volatile = False
    scored = False
    calls = (2, 2)

    @checked
    def __init__(
        self,
        criteria: NonBlank = _CRITERIA,
        *,
        model: Models | None = None,
        sees: Sequence[str] | None = None,
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        warn_if_one_word(criteria)
        self.shown_fields = read_sees(sees)
        self.needed_fields = ("reference", *(self.shown_fields or ()))
        self.__model = Model(model, timeout=timeout, retries=retries)
        self.called_models = (self.__model,)
        self.model_cautions = Cautions(self.called_models)

    def settings(self) -> Json:
        return {
            "type": "pairwise",
            "criteria": self.criteria,
            "prompt": digest([each.content for each in self.prompt(Case(output=""))])[:12],
            "model": self.__model.settings,
            **({} if self.shown_fields is None else {"sees": list(self.shown_fields)}),
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages of the first call. The second has the two answers swapped."""
        shows = ALL_FIELDS if self.shown_fields is None else self.shown_fields
        return pairwise_prompt(self.criteria, before_the_answer(as_case(case)), shows)

    @built_in
    async def assess(self, case: Case) -> Judgment:
        if case.reference is None:
            raise Failure("missing_field", "The case has no reference to compare the output with.")
        if pictures_in_output(case):
            raise Failure("missing_field", "The output has a picture, which no reference can have.")
        self.model_cautions.warn_once(self.name, case.metadata)
        if reply_in(case.output) == case.output:  # unless both are written dialogues
            case = with_answers(case, case.output, reply_in(case.reference))
        swapped = with_answers(case, case.reference or "", case.output)
        prompts = [self.prompt(case), self.prompt(swapped)]
        outcomes = await self.__model.ask_each(CallSite.current(), prompts, _FORM)
        failures = [each for each in outcomes if isinstance(each, Failure)]
        answers = [each for each in outcomes if not isinstance(each, Failure)]
        usage = total_usage([*map(spent_on, failures), *(answer.usage for answer in answers)])
        if failures:
            failures[0].fields["usage"] = usage
            raise failures[0]
        (first, why_first), (second, why_second) = (answer.value for answer in answers)
        model = " and ".join(dict.fromkeys(answer.model for answer in answers))
        status, doubt = _combine(first, second)
        reasons = f"With the output as A: {why_first} With the output as B: {why_second}"
        return Judgment(
            status=status,
            reasoning=doubt + reasons,
            usage=usage,
            metadata={"model": model, "ruling": [first, second]},
        )


def _combine(first: str, second: str) -> tuple[Status, str]:
    """The status, and the reason for an abstention. The output was A, and then B."""
    if (first, second) == ("a", "b"):
        return "pass", ""
    if (first, second) == ("b", "a"):
        return "fail", ""
    if first == second == "tie":
        return "abstain", "Both orders gave a tie. "
    return "abstain", "The orders disagree. "
