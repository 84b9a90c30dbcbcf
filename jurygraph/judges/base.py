"""The judge interface. A jury is a judge too, so whatever takes one takes the other."""

import asyncio
import inspect
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.errors import GraphBubbleUp
from pydantic import BaseModel

from jurygraph.core import identity
from jurygraph.core.captured import KnownBySettings
from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, Positive, check, checked
from jurygraph.core.closures import is_ours
from jurygraph.core.errors import Failure, Incomplete, InputError, RefusedResume, SetupError
from jurygraph.core.judgment import Judgment, errored, to_judgment
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.datasets.cases import as_case
from jurygraph.judges.subclasses import check_subclass, missing_init
from jurygraph.runtime import telemetry
from jurygraph.runtime.bridge import block
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.place import Place
from jurygraph.runtime.user_code import call, is_users_async, on_lasting_loop

CaseLike = Case | Mapping[str, Any]


class _Name:
    """A judge's name: the one that was given, or one derived from what the judge is."""

    def __get__(self, judge: "Judge | None", kind: type) -> str:
        if judge is not None:
            return judge.given_name or judge._derive_name()
        # A dataclass would take a property for the default of its field `name`.
        if "name" in inspect.get_annotations(kind):
            raise AttributeError("name")
        return self  # type: ignore[return-value]

    def __set__(self, judge: "Judge", name: str | None) -> None:
        # Through `vars`, which a frozen dataclass allows.
        vars(judge)["given_name"] = check("name", name, NonBlank | None)


class Judge(KnownBySettings):
    """Something that rules on a case. To write your own, subclass it and define `assess`.

    >>> class Polite(Judge):
    ...     def assess(self, case):
    ...         return "please" in case.output
    """

    # A subclass may never call `__init__`, so everything has a default here. A name that is added
    # to this class may be taken in a user's: list it in `subclasses.py`.
    name = _Name()
    given_name: str | None = None
    deadline: float | None = 300.0
    seats: Mapping[str, "Judge"] = MappingProxyType({})
    """The judges inside this one, by name."""
    calls: Any = (0, 0)
    """The fewest and most model calls for a case, its seats' aside. Read it with `call_range`."""
    volatile: ClassVar[bool] = True
    """It may read files or run code, so what it said in one run is not reused in another."""
    only_reads: ClassVar[bool] = False
    """Though volatile, it never changes a workspace."""
    scored: bool = True
    """False for a judge that only ever passes or fails."""

    @checked
    def __init__(self, *, name: NonBlank | None = None, timeout: Positive | None = 300.0) -> None:
        if name is not None:  # or it would undo a subclass's `self.name = …`
            vars(self)["given_name"] = name
        vars(self)["deadline"] = None if timeout is None else float(timeout)

    def __init_subclass__(cls, **options: Any) -> None:
        if issubclass(cls, BaseModel):
            raise InputError(
                f"{cls.__name__} can't be both a Judge and a pydantic model, which would take a "
                "judge's attributes for its fields. Make it a dataclass, or keep the model in an "
                "attribute."
            )
        super().__init_subclass__(**options)

    def _derive_name(self) -> str:
        words = type(self).__name__.removesuffix("Judge") or "judge"
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def assess(self, case: Case) -> Any:
        """Return a bool, a score from 0 to 1 or a `Judgment`. It may be `async`."""
        raise NotImplementedError(f"{type(self).__name__} must define assess(case).")

    def settings(self) -> Json:
        """All that shapes this judge's rulings, as plain JSON. A change here is a changed judge."""
        simple = str | int | float | None
        own = {
            key: value
            for key, value in vars(self).items()
            if isinstance(value, simple) and key not in ("given_name", "deadline") and key[0] != "_"
        }
        if self.given_name and not is_ours(type(self)):  # a user's `assess` may read it
            own[identity.GIVEN_NAME] = self.given_name
        return {"type": type(self).__name__, **own}

    def fingerprint(self) -> str:
        """A short hash of `settings`."""
        return identity.fingerprint(self.settings())

    def walk(self) -> Iterator[tuple[tuple[str, ...], "Judge"]]:
        """Every judge in the tree, from this one down, with its path of seat names."""
        yield (), self
        for seat, member in self.seats.items():
            for path, judge in member.walk():
                yield (seat, *path), judge

    def is_sure(self, judgment: Judgment) -> bool:
        """Whether this judgment of its own ends a cascade stage that stops on `sure`."""
        return judgment.status in ("pass", "fail")

    def graph_at(self, place: Place) -> Graph | None:
        """For a judge made of nodes: its graph, from `{"case": …}` to `{"verdict": …}`."""
        return None

    def vote(self, case: CaseLike, config: RunnableConfig | None = None) -> Judgment:
        """Judge one case. A crash or a timeout comes back as an `error` judgment."""
        return block(self.avote(case, config))

    async def avote(self, case: CaseLike, config: RunnableConfig | None = None) -> Judgment:
        """The async twin of `vote`."""
        check_subclass(self, to="vote")
        site = CallSite.current()

        async def rule(case: Case) -> Judgment:
            with telemetry.span_of("judge", self.name, (), None) as span:
                with telemetry.as_current(span):
                    judgment = await self.rule_at(site, case)
                telemetry.record(span, self.name, judgment.to_dict(), vars(case))
            return judgment

        return await RunnableLambda(rule, name=self.name).ainvoke(as_case(case).blind(), config)

    async def rule_at(self, site: CallSite, case: Case, name: str | None = None) -> Judgment:
        """`assess` under its deadline, with whatever goes wrong in it turned into a judgment."""
        ruling = self.__rule(site, case, name or self.name)
        # The deadline goes along, so that another judge that blocks that loop costs it no time.
        return await (on_lasting_loop(ruling) if self._runs_users_async_code() else ruling)

    def _runs_users_async_code(self) -> bool:
        return is_users_async(self.assess)

    # Two underscores, so that a subclass can have a `_rule` of its own.
    async def __rule(self, site: CallSite, case: Case, name: str) -> Judgment:
        try:
            async with deadline(self.deadline) as clock:
                judgment = to_judgment(await call(site.under(clock), self.assess, case))
        except (GraphBubbleUp, Incomplete, RefusedResume):
            raise
        except SetupError as error:
            raise SetupError(f"Judge {name!r}: {error}") from None
        except Failure as failure:
            judgment = errored(failure.kind, redact(failure.message), **failure.fields)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # the run is being stopped, which is no fault of the judge's
            if clock.expired:
                late = f"No ruling within {self.deadline:g} s. Raise `timeout`."
                judgment = errored("timeout", late)
            else:
                fix = missing_init(self) if isinstance(error, AttributeError) else ""
                judgment = errored("exception", redact(f"{type(error).__name__}: {error}{fix}"))
        return judgment.model_copy(update={"judge": name})


def call_range(judge: Judge) -> tuple[int, int]:
    """The judge's `calls`, or its class's where a subclass keeps a count or a log by that name."""
    for holder in (judge, *type(judge).__mro__):
        match getattr(holder, "calls", None):
            case tuple((int(fewest), int(most))):
                return fewest, most
    return 0, 0
