"""What a run may spend, how fast, and what it has spent."""

from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.rate_limiters import InMemoryRateLimiter

from jurygraph.core.checks import Positive, PositiveWhole, Whole, check
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`requests_per_minute` is one rate for each model, or a mapping from models' names."""

    concurrency: int
    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    requests_per_minute: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        check("concurrency", self.concurrency, PositiveWhole)
        check("max_calls", self.max_calls, Whole | None)
        check("max_tokens", self.max_tokens, Whole | None)
        if self.max_cost not in (None, 0):
            check("max_cost", self.max_cost, Positive)
        rates = self.requests_per_minute
        for rate in rates.values() if isinstance(rates, Mapping) else [rates]:
            check("requests_per_minute", rate, Positive | None)


class Budget:
    """Lets model calls through until a limit is reached.

    Calls are counted as they start, retries too, so `max_calls` is never exceeded. Tokens and
    cost are known only afterwards, so the calls in flight can take those past their limits.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.spent = Usage()
        self.started = 0
        self.stopped: str | None = None
        self._pacers: dict[str, InMemoryRateLimiter] = {}

    async def admit(self, model: str) -> bool:
        if self._reached() is None:
            await self._pace(model)
        if reason := self._reached():
            self.stopped = reason
            return False
        self.started += 1
        return True

    def _reached(self) -> str | None:
        limits, spent = self.limits, self.spent
        if self.stopped:
            return self.stopped
        if limits.max_calls is not None and self.started >= limits.max_calls:
            return "the limit on calls was reached"
        if limits.max_tokens is not None:
            if spent.total_tokens >= limits.max_tokens:
                return "the limit on tokens was reached"
            if spent.calls and not spent.total_tokens:
                return "the model reports no tokens, so that limit can't be kept; limit calls"
        if limits.max_cost is not None:
            if spent.cost is None:
                return "a model's price is unknown, so the cost can't be limited; give it a `price`"
            if spent.cost >= limits.max_cost:
                return "the limit on cost was reached"
        return None

    async def _pace(self, model: str) -> None:
        rates = self.limits.requests_per_minute
        if not (rate := rates.get(model) if isinstance(rates, Mapping) else rates):
            return
        if model not in self._pacers:
            self._pacers[model] = pacer = InMemoryRateLimiter(
                requests_per_second=rate / 60, check_every_n_seconds=min(0.1, 15 / rate)
            )
            pacer.available_tokens = 1  # the first call needn't wait
        await self._pacers[model].aacquire()


class CaseMeter:
    """One case's draw on the budget.

    A refused call is a `Failure` and not an exception that ends the graph, which would cancel
    the case's other calls and lose their paid answers. `refused` then voids the verdict.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.spent, self.reused, self.refused = Usage(), 0, False

    async def admit(self, model: str) -> None:
        if not await self._budget.admit(model):
            self.refused = True
            raise Failure("budget", "The run's budget is spent.")

    def stop(self, reason: str) -> None:
        """End the run as a spent budget would, so that the same run again takes it up."""
        self.refused = True
        self._budget.stopped = self._budget.stopped or reason

    def record(self, usage: Usage, *, reused: bool) -> None:
        if reused:
            self.reused += 1
        else:
            self.spent += usage
            self._budget.spent += usage
