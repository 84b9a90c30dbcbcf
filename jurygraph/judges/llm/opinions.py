"""The two graded judges of a second opinion."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from jurygraph.core.errors import InputError
from jurygraph.judges.llm.judge import LLMJudge
from jurygraph.judges.llm.pairwise import BETTER_ANSWER, PairwiseJudge
from jurygraph.models.calling import Models

_log = logging.getLogger("jurygraph.judges")


def graded_pair(
    criteria: str | None, models: Sequence[Models] | None, *, pairwise: bool, **options: Any
) -> Sequence[LLMJudge | PairwiseJudge]:
    """`options` are those of both judges. One that is None wasn't given."""
    if models is not None and not (isinstance(models, list | tuple) and len(models) == 2):
        raise InputError(
            'models must be a list of two models, such as ["provider:name", "provider:other"]. '
            "To give one of them a backup, put a list in its place."
        )
    both = models or [None, os.environ.get("JURYGRAPH_SECOND_MODEL") or None]
    given = {option: value for option, value in options.items() if value is not None}
    judges: Sequence[LLMJudge | PairwiseJudge]
    if pairwise:
        if unfit := sorted(given.keys() - {"sees"}):
            raise InputError(f"{unfit[0]} is not for a pairwise judge. Drop it.")
        criteria = BETTER_ANSWER if criteria is None else criteria
        judges = [PairwiseJudge(criteria, model=model, graded=True, **given) for model in both]
    elif criteria is None:
        raise InputError('criteria are missing. Give some, such as "groundedness", or a sentence.')
    else:
        judges = [LLMJudge(criteria, model=model, graded=True, **given) for model in both]
    first, second = (judge.called_models[0] for judge in judges)
    if first.settings == second.settings:
        _log.warning(
            "Both opinions are from %s, which tends to repeat its own mistakes. Name two models "
            "of like skill in `models`, or without those set JURYGRAPH_SECOND_MODEL.",
            first.name,
        )
    return judges
