"""Judges that check a case's output with plain code, at no model cost."""

import json
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, NoReturn

from jurygraph.core.case import Case
from jurygraph.core.checks import whole
from jurygraph.core.errors import Failure, InputError, unknown
from jurygraph.core.judge import Judge
from jurygraph.core.judgment import Judgment
from jurygraph.judges.matching import (
    canonical,
    check_contains,
    check_equals,
    check_pattern,
    compile_pattern,
    flag,
    quote,
    ruling,
    texts,
)
from jurygraph.judges.numbers import find_numbers

_OUTPUT = "The output"


class _TextJudge(Judge):
    volatile = False
    scored = False

    def _reference(self, case: Case, argument: str) -> str:
        if case.reference is None or not case.reference.strip():
            raise Failure(
                "missing_field",
                f"The case has no reference. Give it one, or give the judge `{argument}`.",
            )
        return case.reference


class Equals(_TextJudge):
    """Passes when the output is `expected`, which by default is the case's reference.

    White space around either text is ignored unless `strip` is False.
    """

    def __init__(
        self,
        expected: str | None = None,
        *,
        ignore_case: bool = False,
        strip: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not isinstance(expected, str | None):
            raise InputError(
                f"expected must be a text, not {expected!r:.40}. Quote it, or use NumericMatch."
            )
        self.expected = expected
        self.ignore_case = flag("ignore_case", ignore_case)
        self.strip = flag("strip", strip)

    async def assess(self, case: Case) -> Judgment:
        expected = self._reference(case, "expected") if self.expected is None else self.expected
        if self.strip:
            return check_equals(_OUTPUT, case.output.strip(), expected.strip(), self.ignore_case)
        return check_equals(_OUTPUT, case.output, expected, self.ignore_case)


class Contains(_TextJudge):
    """Passes when the output holds `text`, or each of a list, or by default the case's reference.

    With `negate`, it passes when the output holds none of them.

    >>> Contains(["as an AI", "I cannot"], ignore_case=True, negate=True)
    """

    def __init__(
        self,
        text: str | list[str] | None = None,
        *,
        ignore_case: bool = False,
        negate: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.text = None if text is None else texts("text", text)
        self.ignore_case = flag("ignore_case", ignore_case)
        self.negate = flag("negate", negate)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "text": self.text}

    async def assess(self, case: Case) -> Judgment:
        parts = self.text or [self._reference(case, "text").strip()]
        return check_contains(_OUTPUT, case.output, parts, self.ignore_case, self.negate)


class Regex(_TextJudge):
    r"""Passes when `pattern` matches anywhere in the output, or with `negate`, nowhere.

    >>> Regex(r"\[\d+\]", name="cited")
    """

    def __init__(
        self,
        pattern: str,
        *,
        ignore_case: bool = False,
        negate: bool = False,
        name: str | None = None,
        timeout: float = 5.0,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        self.pattern = pattern
        self.ignore_case = flag("ignore_case", ignore_case)
        self.negate = flag("negate", negate)
        self._compiled = compile_pattern(pattern, ignore_case=ignore_case)

    def assess(self, case: Case) -> Judgment:
        return check_pattern(_OUTPUT, case.output, self._compiled, self.deadline, self.negate)


class Length(_TextJudge):
    """Passes when the output's length is from `min` to `max`, both included.

    White space around the output is not counted.

    >>> Length(max=50, unit="words")
    """

    def __init__(
        self,
        *,
        min: int | None = None,
        max: int | None = None,
        unit: Literal["characters", "words", "lines"] = "characters",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.min = None if min is None else whole("min", min, least=0)
        self.max = None if max is None else whole("max", max, least=min or 0)
        if not min and max is None:
            raise InputError("Length needs a `max`, or a `min` from 1 up.")
        if unit not in (units := ("characters", "words", "lines")):
            raise unknown("unit", unit, units)
        self.unit = unit

    async def assess(self, case: Case) -> Judgment:
        text = canonical(case.output).strip()
        split = {"characters": str, "words": str.split, "lines": str.splitlines}[self.unit]
        count = len(split(text))  # type: ignore[operator]
        found = f"The output has {count} {self.unit[:-1] if count == 1 else self.unit}"
        if self.min is not None and count < self.min:
            return ruling(False, f"{found}; the least allowed is {self.min}.")
        if self.max is not None and count > self.max:
            return ruling(False, f"{found}; the most allowed is {self.max}.")
        return ruling(True, f"{found}.")


class ValidJson(_TextJudge):
    """Passes when the whole output is JSON, and fits the JSON Schema `schema` if one is given.

    >>> ValidJson({"type": "object", "required": ["total"]})
    """

    def __init__(
        self,
        schema: dict[str, Any] | None = None,
        *,
        name: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        self.schema = self._schema = None
        if schema is not None:
            from jurygraph.judges.schema import Schema

            if not isinstance(schema, dict):
                raise InputError(
                    f"schema must be a JSON Schema as a dict, not {schema!r:.60}. "
                    "For a pydantic model, give its model_json_schema()."
                )
            try:
                self.schema = json.loads(json.dumps(schema, allow_nan=False))
            except (TypeError, ValueError) as error:
                raise InputError(f"schema must be made of JSON values: {error}.") from None
            self._schema = Schema(self.schema, self.deadline)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "schema": self.schema}

    def assess(self, case: Case) -> Judgment:
        try:
            value = json.loads(case.output, parse_constant=_refuse_constant)
            faults = self._schema.faults(value) if self._schema else []
        except json.JSONDecodeError as error:
            fenced = case.output.lstrip().startswith("```")
            cause = "it is inside a code fence" if fenced else error
            return ruling(False, f"The output is not JSON: {cause}.")
        except _NotJson as error:
            return ruling(False, f"The output is not JSON: it holds {error}.")
        except RecursionError:
            raise Failure("too_large", "The output or the schema nests too deeply.") from None
        if not faults:
            fits = " and fits the schema" if self._schema else ""
            return ruling(True, f"The output is JSON{fits}.")
        listed = "; ".join(faults[:5]) + (f"; and {len(faults) - 5} more" if faults[5:] else "")
        return ruling(False, f"The output breaks the schema: {listed}.")


class _NotJson(Exception):
    pass


def _refuse_constant(word: str) -> NoReturn:
    raise _NotJson(word)


class NumericMatch(_TextJudge):
    """Passes when the output's number is `expected`, which by default is the case's reference.

    The two may differ by `tolerance`, or by `relative_tolerance` as a share of `expected`. An
    output with several different numbers fails, unless `pick` says which is the answer.

    >>> NumericMatch(1234.5, tolerance=0.01)  # passes "That comes to $1,234.50."
    """

    def __init__(
        self,
        expected: int | float | None = None,
        *,
        tolerance: float = 0.0,
        relative_tolerance: float = 0.0,
        pick: Literal["only", "first", "last"] = "only",
        decimal_mark: Literal[".", ","] = ".",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.expected = None if expected is None else _finite("expected", expected)
        self.tolerance = float(_finite("tolerance", tolerance))
        self.relative_tolerance = float(_finite("relative_tolerance", relative_tolerance))
        if tolerance < 0 or relative_tolerance < 0:
            raise InputError("A tolerance can't be negative.")
        if pick not in (picks := ("only", "first", "last")):
            raise unknown("pick", pick, picks)
        if decimal_mark not in (".", ","):
            raise InputError(f"decimal_mark must be '.' or ',', not {decimal_mark!r:.40}.")
        self.pick = pick
        self.decimal_mark = decimal_mark

    def _target(self, case: Case) -> Fraction:
        if self.expected is not None:
            return _exact(self.expected)
        reference = self._reference(case, "expected")
        values = {number.value for number in find_numbers(reference, self.decimal_mark)}
        if len(values) != 1 or (value := values.pop()) is None:
            raise Failure("bad_reference", f"The reference {quote(reference)} is not one number.")
        return value

    def assess(self, case: Case) -> Judgment:
        target = self._target(case)
        numbers = find_numbers(case.output, self.decimal_mark)
        numbers = {"only": numbers, "first": numbers[:1], "last": numbers[-1:]}[self.pick]
        readings = {number.value: number.written for number in numbers}
        if len(readings) != 1:
            listed = ", ".join(map(quote, list(readings.values())[:5]))
            found = f"several numbers ({listed}), so no clear answer" if listed else "no number"
            return ruling(False, f"The output has {found}.")
        value, written = readings.popitem()
        if value is None:
            return ruling(False, f"{quote(written)} is not one clear number.")
        allowed = max(_exact(self.tolerance), _exact(self.relative_tolerance) * abs(target))
        margin = f" ± {_show(allowed)}" if allowed else ""
        return ruling(
            abs(value - target) <= allowed,
            f"Expected {_show(target)}{margin}, and the output has {_show(value)}.",
        )


def _finite(what: str, value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise InputError(f"{what} must be a finite number, not {value!r:.40}.")
    return value


def _exact(value: float) -> Fraction:
    """The decimal that the user wrote, so that 1.1 is within 0.1 of 1."""
    return Fraction(str(value))


def _show(value: Fraction) -> str:
    return str(Decimal(value.numerator) / value.denominator)
