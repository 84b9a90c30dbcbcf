"""A model compares the output with the reference."""

import re
from collections.abc import Callable, Sequence

from langchain_core.messages import BaseMessage

from jurygraph.core.case import Case
from jurygraph.core.checks import Flag, NonBlank, checked
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Judgment, Status, spent_on, total_usage
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.criteria import READY_MADE, warn_if_one_word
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
from jurygraph.voting.comparisons import COMPARISON, OUTCOMES
from jurygraph.voting.strategies import MARK

BETTER_ANSWER = "The better answer does what the input asks, correctly and completely."

_GRADES = {"A clearly": 1.0, "A slightly": 0.75, "tie": 0.5, "B slightly": 0.25, "B clearly": 0.0}
"""Each with the score that it gives to answer A."""


def _read(fields: Json) -> tuple[str, str]:
    better = str(fields["better"]).strip().casefold().removeprefix("answer").strip(" _")
    if better not in ("a", "b", "tie"):
        raise ValueError(f'"better" must be "A", "B" or "tie", not {fields["better"]!r:.60}.')
    return better, str(fields.get("reasoning") or "")


def _read_grade(fields: Json) -> tuple[str, str]:
    words = sorted(re.findall(r"[^\s_,.:()-]+", str(fields["better"]).casefold()))
    for grade in _GRADES:
        if [word for word in words if word != "answer"] == sorted(grade.casefold().split()):
            return grade, str(fields.get("reasoning") or "")
    choices = ", ".join(f'"{grade}"' for grade in _GRADES)
    raise ValueError(f'"better" must be one of {choices}, not {fields["better"]!r:.60}.')


def _form(choices: list[str], read: Callable[[Json], tuple[str, str]]) -> Form[tuple[str, str]]:
    better: Json = {"type": "string", "enum": choices}
    properties = {"reasoning": {"type": "string"}, "better": better}
    return Form("comparison", properties, "better", read, prose=True)


_FORM = _form(["A", "B", "tie"], _read)
_GRADED_FORM = _form(list(_GRADES), _read_grade)


class PairwiseJudge(Judge):
    """Is the output better than the case's `reference`?

    Models favour one position, so it asks in both orders. A win passes, a loss fails and a tie
    abstains. To win or lose takes the same ruling in both orders. With `graded`, the model also
    says by how much, and the score is the mean of both orders: 0.5 is a tie, and more is a win.
    Identical answers tie without a call. It sees a conversation up to the output, as the rest
    would give away which answer is which.
    """

    volatile = False
    scored = False
    calls = (2, 2)

    @checked
    def __init__(
        self,
        criteria: NonBlank = BETTER_ANSWER,
        *,
        model: Models | None = None,
        sees: Sequence[str] | None = None,
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
        graded: Flag = False,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        warn_if_one_word(criteria)
        self.gives_grades = graded
        if graded:
            self.scored = True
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
            **({"graded": True} if self.gives_grades else {}),
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages of the first call. The second has the two answers swapped."""
        shows = ALL_FIELDS if self.shown_fields is None else self.shown_fields
        criteria, graded = self.criteria, self.gives_grades
        if graded and criteria in READY_MADE:  # without grades, the prompt is a released one
            criteria = READY_MADE[criteria].text
        return pairwise_prompt(criteria, before_the_answer(as_case(case)), shows, graded=graded)

    @built_in
    async def assess(self, case: Case) -> Judgment:
        if case.reference is None:
            raise Failure("missing_field", "The case has no reference to compare the output with.")
        if pictures_in_output(case):
            raise Failure("missing_field", "The output has a picture, which no reference can have.")
        if reply_in(case.output) == case.output:  # unless both are written dialogues
            case = with_answers(case, case.output, reply_in(case.reference))
        if case.output == case.reference:
            return Judgment(
                status="abstain",
                score=MARK if self.gives_grades else None,
                reasoning="A tie: the output and the reference are identical.",
                metadata={"model": self.__model.name, "ruling": ["tie", "tie"], COMPARISON: "tie"},
            )
        self.model_cautions.warn_once(self.name, case.metadata)
        swapped = with_answers(case, case.reference or "", case.output)
        prompts = [self.prompt(case), self.prompt(swapped)]
        form = _GRADED_FORM if self.gives_grades else _FORM
        outcomes = await self.__model.ask_each(CallSite.current(), prompts, form)
        failures = [each for each in outcomes if isinstance(each, Failure)]
        answers = [each for each in outcomes if not isinstance(each, Failure)]
        usage = total_usage([*map(spent_on, failures), *(answer.usage for answer in answers)])
        if failures:
            failures[0].fields["usage"] = usage
            raise failures[0]
        (first, why_first), (second, why_second) = (answer.value for answer in answers)
        model = " and ".join(dict.fromkeys(answer.model for answer in answers))
        status, score, doubt = (_average if self.gives_grades else _combine)(first, second)
        reasons = f"With the output as A: {why_first} With the output as B: {why_second}"
        return Judgment(
            status=status,
            score=score,
            reasoning=doubt + reasons,
            usage=usage,
            metadata={"model": model, "ruling": [first, second], COMPARISON: OUTCOMES[status]},
        )


def _average(first: str, second: str) -> tuple[Status, float, str]:
    """Like `_combine`, for grades. A liking for one position cancels out."""
    score = (_GRADES[first] + 1 - _GRADES[second]) / 2
    if score == MARK:
        return "abstain", score, "A tie, over both orders. "
    return "pass" if score > MARK else "fail", score, ""


def _combine(first: str, second: str) -> tuple[Status, None, str]:
    """The status, the score and the reason for a tie. The output was A, and then B."""
    if (first, second) == ("a", "b"):
        return "pass", None, ""
    if (first, second) == ("b", "a"):
        return "fail", None, ""
    if first == second == "tie":
        return "abstain", None, "Both orders gave a tie. "
    return "abstain", None, "The orders disagree. "
