"""A model compares the output with the reference."""

import asyncio

from langchain_core.messages import BaseMessage

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, checked
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Judgment, Status, Usage
from jurygraph.core.values import Json, digest
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.prompts import pairwise_prompt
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
    answers agree, and abstains when they differ or both call a tie.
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
        name: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        self.__model = Model(model, timeout=timeout, retries=retries)
        self.called_models = (self.__model,)
        self.model_cautions = Cautions(self.called_models)

    def settings(self) -> Json:
        return {
            "type": "pairwise",
            "criteria": self.criteria,
            "prompt": digest([each.content for each in self.prompt(Case(output=""))])[:12],
            "model": self.__model.settings,
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages of the first call. The second has the two answers swapped."""
        case = Case.of(case)
        return pairwise_prompt(self.criteria, case, case.output, case.reference or "")

    @built_in
    async def assess(self, case: Case) -> Judgment:
        if case.reference is None:
            raise Failure("missing_field", "The case has no reference to compare the output with.")
        self.model_cautions.warn_once(self.name, case.metadata)
        swapped = case.model_copy(update={"output": case.reference, "reference": case.output})
        # Both calls run to their end, so that one's fault doesn't lose the other's paid answer.
        outcomes = await asyncio.gather(
            *(
                self.__model.ask(CallSite.current(), self.prompt(each), _FORM)
                for each in (case, swapped)
            ),
            return_exceptions=True,
        )
        usage, answers, failures = Usage(), [], []
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(outcome)
                usage += outcome.fields["usage"]
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                answers.append(outcome)
                usage += outcome.usage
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
