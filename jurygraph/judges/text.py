"""Judges that check a case's output with plain code, at no model cost."""

import json
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NoReturn

from jurygraph.core.case import Case
from jurygraph.core.checks import whole
from jurygraph.core.errors import Failure, InputError, unknown
from jurygraph.core.judge import Judge
from jurygraph.core.judgment import Judgment
from jurygraph.core.lists import read_list, strings_inside
from jurygraph.judges.lengths import measure
from jurygraph.judges.lookalikes import trim
from jurygraph.judges.matching import (
    check_contains,
    check_equals,
    check_pattern,
    compile_pattern,
    find_parts,
    flag,
    quote,
    ruling,
    texts,
)
from jurygraph.judges.numbers import find_numbers

_OUTPUT = "The output"
_HOW_TO_LIST = (
    "For any of several, give a list of strings in JSON or Python, "
    "or name a table's column ground_truths."
)


class _TextJudge(Judge):
    volatile = False
    scored = False


def _references(case: Case, argument: str) -> list[str]:
    """The case's reference, or each of its list. A blank one would be found everywhere."""
    given = [each for each in case.references or [case.reference or ""] if trim(each)]
    if not given:
        raise Failure(
            "missing_field",
            f"The case has no reference. Give it one, or give the judge `{argument}`.",
        )
    return given


def _check_references(
    case: Case, argument: str, check: Callable[[list[str]], Judgment], *, ban: bool = False
) -> Judgment:
    """Run a check on the references. A string that looks like a list must rule alike as one."""
    references = _references(case, argument)
    judgment = check(references)
    items = [] if case.references else read_list(references[0]) or []
    if ban and not case.references:
        items += strings_inside(references[0])
    # "[3, 1, 2]" is far more often one answer than three, so only a ban has to doubt it.
    if ban or any(isinstance(item, str) for item in items):
        listed = [str(item) for item in items if item is not None and trim(str(item))]
        if listed and check(references + listed).passed != judgment.passed:
            raise Failure(
                "bad_reference",
                f"The reference {quote(references[0])} may be one text or a list of several, and "
                f"the ruling depends on which. {_HOW_TO_LIST}",
            )
    return judgment


class Equals(_TextJudge):
    """Passes when the output is `expected`, which by default is the case's reference.

    Of a list of references, any will do. White space around either text is ignored unless
    `strip` is False.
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
        if self.expected is not None:
            return self._equals(case.output, self.expected)
        if case.references and (entire := self._equals(case.output, case.reference or "")).passed:
            return entire  # the task was to write that list
        return _check_references(case, "expected", partial(self._equals_any, case.output))

    def _equals(self, output: str, expected: str) -> Judgment:
        if self.strip:
            output, expected = trim(output), trim(expected)
        return check_equals(_OUTPUT, output, expected, self.ignore_case, prose=True)

    def _equals_any(self, output: str, references: list[str]) -> Judgment:
        for reference in references:
            judgment = self._equals(output, reference)
            if judgment.passed or len(references) == 1:
                return judgment
        return ruling(False, f"The output equals none of {_some(references)}.")


class Contains(_TextJudge):
    """Passes when the output holds `text`, or each of a list, or by default the case's reference.

    Of a list of references, any will do. With `negate`, it passes when the output holds none.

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
        if self.text:
            return self._holds_all(case.output, self.text)
        check = partial(self._holds_any, case.output)
        return _check_references(case, "text", check, ban=self.negate)

    def _holds_all(self, output: str, parts: list[str]) -> Judgment:
        return check_contains(_OUTPUT, output, parts, self.ignore_case, self.negate, prose=True)

    def _holds_any(self, output: str, references: list[str]) -> Judgment:
        parts = [trim(reference) for reference in references]
        found = find_parts(output, parts, self.ignore_case, ban=self.negate, prose=True)
        return self._holds_all(output, found or parts)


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
        return check_pattern(
            _OUTPUT, case.output, self._compiled, self.deadline, self.negate, prose=True
        )


class Length(_TextJudge):
    """Passes when the output's length is from `min` to `max`, both included.

    White space around the output is not counted. Where the count is uncertain, as for words in
    Chinese, every possible count has to be within the bounds.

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
        fewest, most = measure(case.output, self.unit)
        count = str(most) if fewest == most else f"from {fewest} to {most}"
        found = f"The output has {count} {self.unit[:-1] if count == '1' else self.unit}"
        if self.min is not None and fewest < self.min:
            return ruling(False, f"{found}; the least allowed is {self.min}.")
        if self.max is not None and most > self.max:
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
    output with several different numbers fails, unless `pick` says which is the answer. Of a
    list of references, any will do.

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

    def _targets(self, case: Case) -> list[Fraction]:
        if self.expected is not None:
            return [_exact(self.expected)]
        targets = []
        for reference in _references(case, "expected"):
            values = {number.value for number in find_numbers(reference, self.decimal_mark)}
            if len(values) == 1 and (value := values.pop()) is not None:
                targets.append(value)
        if not targets:
            written = case.reference or ""
            hint = f" {_HOW_TO_LIST}" if read_list(written) and not case.references else ""
            raise Failure(
                "bad_reference", f"The reference {quote(written)} is not one number.{hint}"
            )
        return targets

    def assess(self, case: Case) -> Judgment:
        targets = self._targets(case)
        numbers = find_numbers(case.output, self.decimal_mark)
        numbers = {"only": numbers, "first": numbers[:1], "last": numbers[-1:]}[self.pick]
        readings = {number.value: number.written for number in numbers}
        if len(readings) != 1:
            listed = _some(list(readings.values()))
            found = f"several numbers ({listed}), so no clear answer" if listed else "no number"
            return ruling(False, f"The output has {found}.")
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


def _some(items: list[str]) -> str:
    return ", ".join(map(quote, items[:5])) + (", …" if items[5:] else "")


def _finite(what: str, value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise InputError(f"{what} must be a finite number, not {value!r:.40}.")
    return value


def _exact(value: float) -> Fraction:
    """The decimal that the user wrote, so that 1.1 is within 0.1 of 1."""
    return Fraction(str(value))


def _show(value: Fraction) -> str:
    return str(Decimal(value.numerator) / value.denominator)
