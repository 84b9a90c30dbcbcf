"""A classifier checks each sentence of the output against the context."""

import asyncio
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from jurygraph.core.case import Case
from jurygraph.core.checks import Must, NonBlank, NonNegative, Positive, check, checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment, Status
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.entailment.claims import Check, Claim, claims_of
from jurygraph.judges.entailment.evidence import Evidence
from jurygraph.judges.llm.view import check_has
from jurygraph.models.local import classifier
from jurygraph.models.local.classifier_files import DEFAULT, edition, folder_of
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.user_code import built_in

_MOST_SENTENCES = 200
_LONGEST = 50_000
_Threshold = Annotated[
    float, Must(Annotated[Positive, Field(gt=0, le=1)], "above 0, and at most 1")
]


class Entailment(Judge):
    """Does each sentence of the output follow from the context? A local classifier says.

    The score is that of the least supported sentence. It passes from `threshold`, and fails under
    that, or only under `fail_below` if that is given: in between it abstains. `model` is a
    DeBERTa-v3 classifier's name on the Hugging Face hub, or its folder. It needs the extra `local`.

    >>> clear_cases = Stage(Entailment(threshold=0.99, fail_below=0.01), stop_on="sure")
    >>> Cascade([clear_cases, LLMJudge("groundedness", model=model)])
    """

    volatile = False
    needed_fields = ("context",)

    @checked
    def __init__(
        self,
        *,
        model: str | Path = DEFAULT,
        threshold: _Threshold = 0.5,
        fail_below: NonNegative | None = None,
        name: str | None = None,
    ) -> None:
        # A deadline would count the download, and the wait for other cases.
        super().__init__(name=name, timeout=None)
        if fail_below is not None and fail_below > threshold:
            raise InputError(
                f"fail_below must be from 0 to threshold, {threshold:g}, not {fail_below:g}."
            )
        given = check("model", str(model) if isinstance(model, Path) else model, NonBlank)
        folder = folder_of(given)
        self.model = str(folder or given)
        self.threshold = float(threshold)
        self.fail_below = float(threshold if fail_below is None else fail_below)
        self.__files = edition(folder) if folder else None

    def settings(self) -> Json:
        return {
            "type": "entailment",
            "model": self.__files or self.model,
            "threshold": self.threshold,
            "fail_below": self.fail_below,
        }

    def prepare(self) -> None:
        """Download, convert and load the model, unless this process has done so already."""
        classifier.load(self.model)

    @built_in
    async def assess(self, case: Case) -> Judgment:
        check_has(case, self.needed_fields)
        if case.images:
            return Judgment(status="abstain", reasoning="It can't see the case's pictures.")
        claims = await in_thread(_claims_in, case)
        if not claims:
            return Judgment(status="abstain", reasoning="The output makes no claim.")
        checks = dict.fromkeys(check for claim in claims for check in claim.checks)
        evidence = await in_thread(Evidence, case.context or "")
        # One at a time, as a thread can't be cancelled.
        passages = {check: await in_thread(evidence.on, check.text) for check in checks}
        chances = await self._score({check: each for check, each in passages.items() if each})
        return self._rule(claims, dict.fromkeys(checks, 0.0) | chances)

    async def _score(self, passages: dict[Check, str]) -> dict[Check, float | None]:
        if not passages:
            return {}
        loaded = await in_thread(classifier.load, self.model)
        pairs = [(passage + check.given, check.text) for check, passage in passages.items()]
        chances = await asyncio.gather(*map(asyncio.wrap_future, loaded.score(pairs)))
        return dict(zip(passages, chances, strict=True))

    def _rule(self, claims: list[Claim], chances: dict[Check, float | None]) -> Judgment:
        scored: list[tuple[str, float]] = []
        doubts = []
        for sentence, checks, doubt in claims:
            known = [chance for check in checks if (chance := chances[check]) is not None]
            if known:
                scored.append((sentence, round(min(known), 4)))
            if doubt or len(known) < len(checks):
                doubts.append(f'Not checked, as it {doubt or "is too long"}: "{sentence:.200}"')
        if not scored or (doubts and min(score for _, score in scored) >= self.fail_below):
            return Judgment(status="abstain", reasoning=doubts[0])

        score = min(score for _, score in scored)
        # The first of the weakest, as a sentence that leans on a wrong one scores as low.
        weakest = next(sentence for sentence, each in scored if each <= score + 0.01)
        status: Status = "abstain"
        if score >= self.threshold:
            status = "pass"
        elif score < self.fail_below:
            status = "fail"
        return Judgment(
            status=status,
            score=score,
            reasoning=f'Least supported ({score:.2f}): "{weakest}"',
            metadata={"sentence": weakest},
        )


def _claims_in(case: Case) -> list[Claim]:
    every = claims_of(case.output, case.input, case.context or "")
    claims = [] if len(case.output) > _LONGEST else list(islice(every, _MOST_SENTENCES + 1))
    if len(case.output) > _LONGEST or len(claims) > _MOST_SENTENCES:
        raise Failure(
            "too_long",
            f"The output has over {_MOST_SENTENCES} sentences or {_LONGEST:,} characters. "
            "Judge it in parts.",
        )
    return claims
