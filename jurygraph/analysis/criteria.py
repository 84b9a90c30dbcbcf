"""What a jury asks of an output, in words for a person who labels it, and of each case."""

import inspect
import json

from jurygraph.analysis.topology import procedure_of
from jurygraph.core.closures import is_ours
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.function import FunctionJudge, words_of
from jurygraph.judges.human import HumanJudge
from jurygraph.judges.llm.checklist import Checklist
from jurygraph.judges.llm.criteria import READY_MADE
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.voting.second_opinion import SecondOpinion


def criteria_of(jury: Judge) -> dict[str, str]:
    """By each seat's path. Of seats that ask the same, only the first is listed."""
    seats: dict[str, str] = {}
    for path, judge in jury.walk():
        if isinstance(procedure_of(judge), SecondOpinion):  # whose seats' names say nothing
            seats.setdefault(_asks(judge.seats["first"]), "/".join(path) or judge.name)
        elif not judge.seats:
            seats.setdefault(_asks(judge) or judge.name, "/".join(path) or judge.name)
    return {seat: text for text, seat in seats.items()}


class Rubric:
    """What a case is judged by besides its input and reference, as far as that is no app's work.

    Without a task, the context and the metadata may have come with the output, and differ with it.
    """

    def __init__(self, jury: Judge, *, has_task: bool) -> None:
        self._has_task, self._keys = has_task, set[object]()
        for _, judge in jury.walk():
            if isinstance(judge, Checklist):
                self._keys.add(judge.per_case)
            elif has_task and judge.volatile:
                self._keys.update(words_of(judge))
            if has_task:
                self._keys.update(getattr(judge, "shown_metadata", ()))

    def of(self, case: Json) -> Json:
        read = {key: value for key, value in case["metadata"].items() if key in self._keys}
        return read | {"": case["context"]} if self._has_task and case["context"] else read


def _asks(judge: Judge) -> str:
    if isinstance(judge, Checklist):
        lines = [f"- {item.criterion} (points: {item.points:g})" for item in judge.items]
        if judge.per_case:
            lines.append(f"- The items under {judge.per_case!r} in the case's metadata.")
        return "\n".join(lines)
    if isinstance(judge, HumanJudge):
        return judge.question
    if isinstance(criteria := getattr(judge, "criteria", None), str):
        text = READY_MADE[criteria].text if criteria in READY_MADE else criteria
        if isinstance(judge, PairwiseJudge):
            return f"The output is better than the reference, by this measure: {text}"
        return text
    if isinstance(judge, FunctionJudge):
        return _opening(judge.function) if inspect.isroutine(judge.function) else ""
    if not is_ours(type(judge)):  # its settings may hold a secret, and results get shared
        return _opening(type(judge))
    if plain := _in_plain_words(judge.settings()):
        return plain
    given = [
        f"{name}: {json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in judge.settings().items()
        if name != "type" and value is not False and value not in (None, [])
    ]
    return redact("\n".join([_opening(type(judge)), "; ".join(given)]).strip())


def _in_plain_words(check: Json) -> str | None:
    """The commonest checks, whose docstrings are for programmers."""
    match check:
        case {"type": "Length", "min": least, "max": most, "unit": unit}:
            limits = {"at least": least, "at most": most}
            given = (f"{words} {size:,}" for words, size in limits.items() if size is not None)
            return f"The output has {' and '.join(given)} {unit}."
        case {"type": "Contains", "text": texts, "negate": negate}:
            wanted = ", ".join(f'"{text}"' for text in texts) if texts else "the reference"
            return f"The output {'does not contain' if negate else 'contains'} {wanted}."
        case {"type": "entailment"}:
            return READY_MADE["groundedness"].text
        case {"type": "Equals", "expected": None}:
            return "The output is the same as the reference."
        case {"type": "NumericMatch", "expected": None, "tolerance": 0, "relative_tolerance": 0}:
            return "The output gives the same number as the reference."
    return None


def _opening(documented: object) -> str:
    """The first paragraph of its own docstring."""
    return " ".join(inspect.cleandoc(documented.__doc__ or "").partition("\n\n")[0].split())
