"""Review: a panel checks an answer, and sends it back, before anyone sees it."""

from importlib import import_module
from typing import TYPE_CHECKING

from jurygraph.review.graph import Review
from jurygraph.review.result import Rejected, Reviewed, Round

if TYPE_CHECKING:
    from jurygraph.review.guard import ToolGuard
    from jurygraph.review.middleware import ReviewMiddleware

__all__ = ["Rejected", "Review", "ReviewMiddleware", "Reviewed", "Round", "ToolGuard"]

# Loaded only when they are asked for, as they import all of LangChain's agents.
_HOMES = {"ReviewMiddleware": "middleware", "ToolGuard": "guard"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
