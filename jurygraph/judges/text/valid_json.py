"""The judge of whether an output is JSON that fits a schema."""

import json
from typing import Annotated, NoReturn

from jurygraph.core.case import Case
from jurygraph.core.checks import Must, checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json
from jurygraph.judges.text.checks import TextJudge
from jurygraph.judges.text.matching import ruling

_JsonSchema = Annotated[
    Json,
    Must(dict, "a JSON Schema as a dict", "For a pydantic model, give its model_json_schema()."),
]


class ValidJson(TextJudge):
    """Passes when the whole output is JSON, and fits the JSON Schema `schema` if one is given.

    >>> ValidJson({"type": "object", "required": ["total"]})
    """

    @checked
    def __init__(
        self,
        schema: _JsonSchema | None = None,
        *,
        name: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        self.schema = self._schema = None
        if schema is not None:
            from jurygraph.judges.text.schema import Schema

            try:
                self.schema = json.loads(json.dumps(schema, allow_nan=False))
            except (TypeError, ValueError) as error:
                raise InputError(f"schema must be made of JSON values: {error}.") from None
            self._schema = Schema(self.schema, self.deadline)

    def settings(self) -> Json:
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
        listed = "; ".join(faults[:5])
        if len(faults) > 5:
            listed += f"; and {len(faults) - 5} more"
        return ruling(False, f"The output breaks the schema: {listed}.")


class _NotJson(Exception):
    pass


def _refuse_constant(word: str) -> NoReturn:
    raise _NotJson(word)
