"""Judges that check an output's wording and length with plain code, at no model cost."""

from functools import partial
from typing import Annotated, Literal

from jurygraph.core.case import Case
from jurygraph.core.checks import Flag, Must, Whole, checked
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.text.lengths import measure
from jurygraph.judges.text.lookalikes import trim
from jurygraph.judges.text.matching import (
    check_contains,
    check_equals,
    check_pattern,
    compile_pattern,
    find_parts,
    ruling,
    some,
    texts,
)
from jurygraph.judges.text.references import check_references
from jurygraph.runtime.user_code import built_in

_OUTPUT = "The output"
_Expected = Annotated[str, Must(str, "a string", "Quote it, or use NumericMatch.")]


class TextJudge(Judge):
    volatile = False
    scored = False


class Equals(TextJudge):
    """Passes when the output is `expected`, which by default is the case's reference.

    Of a list of references, any will do. White space around either text is ignored unless
    `strip` is False.
    """

    @checked
    def __init__(
        self,
        expected: _Expected | None = None,
        *,
        ignore_case: Flag = False,
        strip: Flag = True,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.expected = expected
        self.needed_fields = ("reference",) if expected is None else ()
        self.ignore_case = ignore_case
        self.strip = strip

    @built_in
    async def assess(self, case: Case) -> Judgment:
        if self.expected is not None:
            return self._equals(case.output, self.expected)
        if case.references and (entire := self._equals(case.output, case.reference or "")).passed:
            return entire  # the task was to write that list
        return check_references(case, "expected", partial(self._equals_any, case.output))

    def _equals(self, output: str, expected: str) -> Judgment:
        if self.strip:
            output, expected = trim(output), trim(expected)
        return check_equals(_OUTPUT, output, expected, self.ignore_case, prose=True)

    def _equals_any(self, output: str, references: list[str]) -> Judgment:
        for reference in references:
            judgment = self._equals(output, reference)
            if judgment.passed or len(references) == 1:
                return judgment
        return ruling(False, f"The output equals none of {some(references)}.")


class Contains(TextJudge):
    """Passes when the output holds `text`, or each of a list, or by default the case's reference.

    Of a list of references, any will do. With `negate`, it passes when the output holds none.

    >>> Contains(["as an AI", "I cannot"], ignore_case=True, negate=True)
    """

    @checked
    def __init__(
        self,
        text: str | list[str] | None = None,
        *,
        ignore_case: Flag = False,
        negate: Flag = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.text = None if text is None else texts("text", text)
        self.needed_fields = ("reference",) if text is None else ()
        self.ignore_case = ignore_case
        self.negate = negate

    def settings(self) -> Json:
        return {**super().settings(), "text": self.text}

    @built_in
    async def assess(self, case: Case) -> Judgment:
        if self.text:
            return self._holds_all(case.output, self.text)
        check = partial(self._holds_any, case.output)
        return check_references(case, "text", check, ban=self.negate)

    def _holds_all(self, output: str, parts: list[str]) -> Judgment:
        return check_contains(_OUTPUT, output, parts, self.ignore_case, self.negate, prose=True)

    def _holds_any(self, output: str, references: list[str]) -> Judgment:
        parts = [trim(reference) for reference in references]
        found = find_parts(output, parts, self.ignore_case, ban=self.negate, prose=True)
        return self._holds_all(output, found or parts)


class Regex(TextJudge):
    r"""Passes when `pattern` matches anywhere in the output, or with `negate`, nowhere.

    >>> Regex(r"\[\d+\]", name="cited")
    """

    @checked
    def __init__(
        self,
        pattern: str,
        *,
        ignore_case: Flag = False,
        negate: Flag = False,
        name: str | None = None,
        timeout: float = 5.0,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        self.pattern = pattern
        self.ignore_case = ignore_case
        self.negate = negate
        self._compiled = compile_pattern(pattern, ignore_case=ignore_case)

    def assess(self, case: Case) -> Judgment:
        return check_pattern(
            _OUTPUT, case.output, self._compiled, self.deadline, self.negate, prose=True
        )


class Length(TextJudge):
    """Passes when the output's length is from `min` to `max`, both included.

    White space around the output is not counted. Where the count is uncertain, as for words in
    Chinese, every possible count has to be within the bounds.

    >>> Length(max=50, unit="words")
    """

    @checked
    def __init__(
        self,
        *,
        min: Whole | None = None,
        max: Whole | None = None,
        unit: Literal["characters", "words", "lines"] = "characters",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not min and max is None:
            raise InputError("Length needs a `max`, or a `min` from 1 up.")
        if min is not None and max is not None and max < min:
            raise InputError(f"max must be a whole number from {min} up, not {max}.")
        self.min = min
        self.max = max
        self.unit = unit

    @built_in
    async def assess(self, case: Case) -> Judgment:
        fewest, most = measure(case.output, self.unit)
        count = str(most) if fewest == most else f"from {fewest} to {most}"
        found = f"The output has {count} {self.unit[:-1] if count == '1' else self.unit}"
        if self.min is not None and fewest < self.min:
            return ruling(False, f"{found}; the least allowed is {self.min}.")
        if self.max is not None and most > self.max:
            return ruling(False, f"{found}; the most allowed is {self.max}.")
        return ruling(True, f"{found}.")
