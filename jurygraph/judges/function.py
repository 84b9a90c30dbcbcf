"""A plain function as a judge."""

import inspect
from collections.abc import Callable
from typing import Any

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.identity import describe_code
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.subclasses import check_subclass
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.user_code import built_in, call, is_users_async

JudgeLike = Judge | Callable[[Case], Any]


class FunctionJudge(Judge):
    """A function of a `Case`, sync or async, that returns a bool, a score or a `Judgment`.

    A jury wraps bare functions itself. Do it yourself to set a name, a timeout or a `version`.
    A function is known by its source, unless it has a version: then that alone is a change.
    """

    def __init__(
        self,
        function: Callable[[Case], Any],
        *,
        name: str | None = None,
        timeout: float | None = 300.0,
        version: str | int | None = None,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        if isinstance(function, type) and issubclass(function, Judge):
            raise InputError(f"{function.__name__} is a class. Seat {function.__name__}(…).")
        if not callable(function):
            raise InputError(
                f"{function!r:.60} is not a judge. Give a Judge or a function of one Case; "
                "for a model, LLMJudge(criteria, model=…)."
            )
        self.function = function
        if isinstance(version, int):
            version = str(version)
        self._version = check("version", version, NonBlank | None)
        try:
            signature = inspect.signature(function)
        except ValueError:  # some built-ins have none
            return
        self.scored = signature.return_annotation not in (bool, "bool")
        try:
            signature.bind(None)
        except TypeError as error:
            raise InputError(f"The judge {self.name!r} must take one Case: {error}.") from None

    def _derive_name(self) -> str:
        return str(describe_code(self.function)["function"]).strip("<>")

    def settings(self) -> Json:
        if self._version is not None:
            return {"type": "python", "version": self._version}
        return {"type": "python", **describe_code(self.function)}

    @built_in
    async def assess(self, case: Case) -> Any:
        return await call(CallSite.current(), self.function, case)

    def _runs_users_async_code(self) -> bool:
        return is_users_async(self.function) or super()._runs_users_async_code()


def as_judge(judge: JudgeLike) -> Judge:
    """What a user gave for a seat, as a judge that can sit there."""
    if not isinstance(judge, Judge):
        return FunctionJudge(judge)
    check_subclass(judge, to="sit")
    return judge


def code_of(judge: Judge) -> Callable[[Case], object]:
    """The function in which a judge's ruling is made."""
    return judge.function if isinstance(judge, FunctionJudge) else judge.assess
