"""A plain function, a compiled graph or a runnable as a judge."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import StateGraph

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.closures import words_in
from jurygraph.core.errors import InputError
from jurygraph.core.identity import describe_code
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.runnable.seated import SeatedRunnable
from jurygraph.judges.subclasses import check_subclass
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.user_code import built_in, call, is_users_async

JudgeLike = Judge | Callable[[Case], Any] | Runnable[Any, Any]


class FunctionJudge(Judge):
    """A function of a `Case`, sync or async, that returns a bool, a score or a `Judgment`.

    A jury wraps bare functions itself. Do it yourself to set a name, a timeout or a `version`.
    A function is known by its source, unless it has a version: then that alone is a change.

    A compiled graph or a runnable can take the function's place. It gets a dict of the case's
    fields, which are also under `"case"`. It returns a ruling, or a state with one as `"verdict"`.
    """

    _seated: SeatedRunnable | None = None

    def __init__(
        self,
        function: Callable[[Case], Any] | Runnable[Any, Any],
        *,
        name: str | None = None,
        timeout: float | None = 300.0,
        version: str | int | None = None,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        if isinstance(function, type) and issubclass(function, Judge):
            raise InputError(f"{function.__name__} is a class. Seat {function.__name__}(…).")
        if isinstance(function, StateGraph):
            raise InputError("This graph isn't compiled. Seat graph.compile().")
        if not (callable(function) or isinstance(function, Runnable)):
            raise InputError(
                f"{function!r:.60} is not a judge. Give a Judge, a function of one Case, a "
                "compiled graph or a runnable; for a model, LLMJudge(criteria, model=…)."
            )
        self.function: Any = function
        if isinstance(version, int):
            version = str(version)
        self._version = check("version", version, NonBlank | None)
        if not callable(function):  # a runnable that can be called counts as a function
            self._seated = SeatedRunnable(function)
            return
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
        if self._seated:
            return self._seated.name
        return str(describe_code(self.function)["function"]).strip("<>")

    def settings(self) -> Json:
        if self._version is not None:
            return {"type": "python", "version": self._version}
        if self._seated:
            return {"type": "python", "code": self._seated.code}
        return {"type": "python", **describe_code(self.function)}

    @built_in
    async def assess(self, case: Case) -> Any:
        if self._seated:
            return await self._seated.rule(case)
        return await call(CallSite.current(), self.function, case)

    def _runs_users_async_code(self) -> bool:
        return is_users_async(self.function) or super()._runs_users_async_code()


def as_judge(judge: JudgeLike) -> Judge:
    """What a user gave for a seat, as a judge that can sit there."""
    if not isinstance(judge, Judge):
        return FunctionJudge(judge)
    check_subclass(judge, to="sit")
    return judge


def code_of(judge: Judge) -> Callable[..., object]:
    """The function in which a judge's ruling is made, or one that closes over a runnable's."""
    if seated := _seated_in(judge):
        functions = seated.functions
        return lambda: functions
    function: Callable[..., object] = (
        judge.function if isinstance(judge, FunctionJudge) else judge.assess
    )
    return function


def words_of(judge: Judge) -> set[str]:
    """The fields and keys that a judge's code may read of a case."""
    return seated.words if (seated := _seated_in(judge)) else words_in(code_of(judge))


def graph_in(judge: Judge) -> Graph | None:
    """The user's own graph that a judge runs, if it does."""
    return seated.graph if (seated := _seated_in(judge)) else None


def _seated_in(judge: Judge) -> SeatedRunnable | None:
    return judge._seated if isinstance(judge, FunctionJudge) else None
