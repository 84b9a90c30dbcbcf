"""The judge of whether an output gives the expected number."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

from jurygraph.core.case import Case
from jurygraph.core.checks import Finite, Must, NonNegative, checked
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Judgment
from jurygraph.core.lists import read_list
from jurygraph.judges.text.checks import TextJudge
from jurygraph.judges.text.matching import quote, ruling, some
from jurygraph.judges.text.numbers import find_numbers
from jurygraph.judges.text.references import HOW_TO_LIST, references_of

_DecimalMark = Annotated[Literal[".", ","], Must(Literal[".", ","], "'.' or ','")]


class NumericMatch(TextJudge):
    """Passes when the output's number is `expected`, which by default is the case's reference.

    The two may differ by `tolerance`, or by `relative_tolerance` as a share of `expected`. An
    output with several different numbers fails, unless `pick` says which is the answer. Of a
    list of references, any will do.

    >>> NumericMatch(1234.5, tolerance=0.01)  # passes "That comes to $1,234.50."
    """

    @checked
    def __init__(
        self,
        expected: Finite | None = None,
        *,
        tolerance: NonNegative = 0.0,
        relative_tolerance: NonNegative = 0.0,
        pick: Literal["only", "first", "last"] = "only",
        decimal_mark: _DecimalMark = ".",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.expected = expected
        self.needed_fields = ("reference",) if expected is None else ()
        self.tolerance = float(tolerance)
        self.relative_tolerance = float(relative_tolerance)
        self.pick = pick
        self.decimal_mark = decimal_mark

    def _targets(self, case: Case) -> list[Fraction]:
        if self.expected is not None:
            return [_exact(self.expected)]
        targets = []
        for reference in references_of(case, "expected"):
            values = {number.value for number in find_numbers(reference, self.decimal_mark)}
            if len(values) == 1 and (value := values.pop()) is not None:
                targets.append(value)
        if not targets:
            written = case.reference or ""
            hint = f" {HOW_TO_LIST}" if read_list(written) and not case.references else ""
            raise Failure(
                "bad_reference", f"The reference {quote(written)} is not one number.{hint}"
            )
        return targets

    def assess(self, case: Case) -> Judgment:
        targets = self._targets(case)
        numbers = find_numbers(case.output, self.decimal_mark)
        if self.pick == "first":
            numbers = numbers[:1]
        elif self.pick == "last":
            numbers = numbers[-1:]
        readings = {number.value: number.written for number in numbers}
        if not readings:
            return ruling(False, "The output has no number.")
        if len(readings) > 1:
            listed = some(list(readings.values()))
            return ruling(False, f"The output has several numbers ({listed}), so no clear answer.")
        value, written = readings.popitem()
        if value is None:
            return ruling(False, f"{quote(written)} is not one clear number.")
        judgments = [self._compare(value, target) for target in targets]
        return next((each for each in judgments if each.passed), judgments[0])

    def _compare(self, value: Fraction, target: Fraction) -> Judgment:
        allowed = max(_exact(self.tolerance), _exact(self.relative_tolerance) * abs(target))
        margin = f" ± {_show(allowed)}" if allowed else ""
        return ruling(
            abs(value - target) <= allowed,
            f"Expected {_show(target)}{margin}, and the output has {_show(value)}.",
        )


def _exact(value: float) -> Fraction:
    """The decimal that the user wrote, so that 1.1 is within 0.1 of 1."""
    return Fraction(str(value))


def _show(value: Fraction) -> str:
    return str(Decimal(value.numerator) / value.denominator)
