"""What a model judge answers with: pass or fail, a grade, a number on a scale, or a label."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jurygraph.core.case import read_label
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json
from jurygraph.models.reading import Form
from jurygraph.voting.strategies import MARK

_REASONING = '{"reasoning": "<one or two sentences>", '
_SCORE = re.compile(
    r"(?P<score>[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)"
    r"(?: ?(?:/|out of) ?(?P<top>-?\d++(?:\.\d++)?))?",
    re.IGNORECASE,
)


class Scale(ABC):
    key: str
    schema: Json
    instructions: str
    threshold = 0.5

    @abstractmethod
    def spell(self, ruling: object) -> Any:
        """The ruling in its one spelling, or `ValueError` if it isn't on this scale."""

    @abstractmethod
    def outcome(self, ruling: Any) -> Json:
        """The fields of the judgment for a ruling that `spell` returned."""

    def _scored(self, score: float, ruling: object) -> Json:
        passed = round(score, 9) >= round(self.threshold, 9)
        return {"passed": passed, "score": score, "metadata": {"ruling": ruling}}

    def _read(self, fields: Json) -> Judgment:
        reasoning = str(fields.get("reasoning") or "")
        return Judgment(reasoning=reasoning, **self.outcome(self.spell(fields[self.key])))

    @cached_property
    def form(self) -> Form[Judgment]:
        properties = {"reasoning": {"type": "string"}, self.key: self.schema}
        return Form("ruling", properties, self.key, self._read, prose=True)


class PassFail(Scale):
    def __init__(self) -> None:
        self.key = "verdict"
        self.schema = {"type": "string", "enum": ["pass", "fail", "abstain"]}
        self.instructions = (
            _REASONING + '"verdict": "pass" | "fail" | "abstain"}. '
            "Abstain only if there is no way to tell."
        )

    def spell(self, ruling: object) -> str:
        if str(ruling).strip().casefold() == "abstain":
            return "abstain"
        if isinstance(ruling, str | bool) and (label := read_label(ruling)):
            return label
        raise ValueError(f'"verdict" must be "pass", "fail" or "abstain", not {ruling!r:.60}.')

    def outcome(self, ruling: str) -> Json:
        return {"status": ruling}


class Numeric(Scale):
    def __init__(self, ends: Sequence[float], threshold: float) -> None:
        numbers = isinstance(ends, Sequence) and all(isinstance(end, int | float) for end in ends)
        if not (numbers and len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf):
            raise InputError(f"scale must be (lowest, highest), such as (1, 5), not {ends!r:.40}.")
        self.low, self.high = ends
        self.threshold = threshold
        self.key = "score"
        self.schema = {"type": "number"}
        self.instructions = (
            _REASONING + f'"score": <a number from {self.low:g} to {self.high:g}>}}. '
            f"{self.low:g} means not at all, and {self.high:g} means fully."
        )

    def spell(self, ruling: object) -> float:
        number = math.nan
        written = _SCORE.fullmatch(str(ruling).strip())
        if written and float(written["top"] or self.high) == self.high:
            number = float(written["score"])
        if not self.low <= number <= self.high:
            raise ValueError(
                f'"score" must be a number from {self.low:g} to {self.high:g}, not {ruling!r:.60}.'
            )
        return int(number) if number.is_integer() else number

    def outcome(self, ruling: float) -> Json:
        return self._scored((ruling - self.low) / (self.high - self.low), ruling)


class Graded(Numeric):
    """The grades say how sure it is that the criteria are met. If they said how much of them is
    met, an output with one made-up claim among ten would get a 4, and pass."""

    def __init__(self) -> None:
        super().__init__((1, 5), MARK)
        self.schema = {"type": "integer"}
        self.instructions = (
            _REASONING + '"score": 1 | 2 | 3 | 4 | 5}\n'
            "5: The output clearly meets all of the criteria.\n"
            "4: It probably meets all of them. You found no fault, but a point is open to doubt.\n"
            "3: It is as likely to fall short as to meet them, or there is no way to tell.\n"
            "2: It probably falls short of them, in whole or in part.\n"
            "1: It clearly falls short. One clear fault is enough, however good the rest is.\n"
            "An output that meets the criteria only in part gets 1 or 2."
        )

    def spell(self, ruling: object) -> float:
        if not isinstance(grade := super().spell(ruling), int):
            raise ValueError(f'"score" must be 1, 2, 3, 4 or 5, not {ruling!r:.60}.')
        return grade

    def outcome(self, ruling: float) -> Json:
        fields = super().outcome(ruling)
        return fields | {"passed": fields["score"] > MARK}


class Labelled(Scale):
    def __init__(self, labels: Mapping[str, float], threshold: float) -> None:
        listed = labels if isinstance(labels, Mapping) else ()
        self._spelling = {str(label).strip().casefold(): label for label in listed}
        if not (
            isinstance(labels, Mapping)
            and len(labels) == len(self._spelling) >= 2
            and all(isinstance(label, str) for label in labels)
            and all(isinstance(score, int | float) and 0 <= score <= 1 for score in labels.values())
        ):
            raise InputError(
                "labels must map two or more distinct strings to scores from 0 to 1, such as "
                f'{{"good": 1, "weak": 0.4, "wrong": 0}}, not {labels!r:.80}.'
            )
        self.labels = dict(labels)
        self.threshold = threshold
        self.key = "label"
        self.schema = {"type": "string", "enum": list(labels)}
        self._choices = " | ".join(f'"{label}"' for label in labels)
        self.instructions = _REASONING + f'"label": {self._choices}}}.'

    def spell(self, ruling: object) -> str:
        if (label := self._spelling.get(str(ruling).strip().casefold())) is None:
            raise ValueError(f'"label" must be {self._choices}, not {ruling!r:.60}.')
        return label

    def outcome(self, ruling: str) -> Json:
        return self._scored(self.labels[ruling], ruling)
