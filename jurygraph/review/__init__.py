"""Review: a panel checks an answer, and sends it back, before anyone sees it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jurygraph.review.graph import Review
from jurygraph.review.result import Reviewed, Round

if TYPE_CHECKING:
    from jurygraph.review.middleware import ReviewMiddleware

__all__ = ["Review", "ReviewMiddleware", "Reviewed", "Round"]


def __getattr__(name: str) -> Any:
    if name != "ReviewMiddleware":  # it waits, as it imports all of LangChain's agents
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.middleware").ReviewMiddleware
