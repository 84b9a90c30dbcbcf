"""OpenTelemetry: a span for each jury and judge, and an event for each result.

Without an SDK, these calls do nothing.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Literal

from langgraph.errors import GraphBubbleUp
from opentelemetry import trace
from opentelemetry.trace import Span

from jurygraph.core.values import Json

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_tracer = trace.get_tracer("jurygraph")
# OpenTelemetry 1.46 renamed the module, and warns of the old name.
_LOGS = "opentelemetry.logs" if find_spec("opentelemetry.logs") else "opentelemetry._logs"
_logger = import_module(_LOGS).get_logger("jurygraph")


@contextmanager
def span_of(
    kind: Literal["jury", "judge"], name: str, path: Sequence[str], parent: Span | None
) -> Iterator[Span]:
    """It isn't made the current span, as a graph's call yields to its caller between steps."""
    context = trace.set_span_in_context(parent) if parent else None
    attributes = {"gen_ai.evaluation.name": name, "jurygraph.path": "/".join(path)}
    span = _tracer.start_span(f"{kind} {name}", context, attributes=attributes)
    try:
        yield span
    except BaseException as error:
        if isinstance(error, GraphBubbleUp):
            mark_unfinished(span, "paused")
        elif isinstance(error, CancelledError) or not isinstance(error, Exception):
            mark_unfinished(span, "cancelled")
        else:  # by its type alone, as its message may quote the case
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
        raise
    finally:
        span.end()


def mark_unfinished(span: Span, why: Literal["paused", "cancelled"]) -> None:
    span.set_attribute("jurygraph.unfinished", why)


@contextmanager
def as_current(span: Span) -> Iterator[None]:
    """So that the spans of a judge's model calls are its children."""
    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        yield


def record(span: Span, name: str, judgment: Json, case: Json) -> None:
    """Put a dumped judgment on its span, and emit the GenAI conventions' event for it."""
    fields = {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.label": judgment["status"],
        "gen_ai.evaluation.score.value": judgment["score"],
        "error.type": judgment["error"] and judgment["error"]["kind"],
        "jurygraph.case.id": case.get("id"),
    }
    text = {
        "gen_ai.evaluation.explanation": judgment["reasoning"] or None,
        "jurygraph.case.input": case.get("input"),
        "jurygraph.case.output": case.get("output"),
    }

    def attributes(only: str) -> Json:
        is_asked_for = os.environ.get(_CAPTURE, "").lower() in ("true", "span_and_event", only)
        chosen = fields | text if is_asked_for else fields
        return {key: value for key, value in chosen.items() if value is not None}

    if span.is_recording():
        span.set_attributes(attributes("span_only"))
        if judgment["error"]:
            span.set_status(trace.StatusCode.ERROR)
    _logger.emit(
        event_name="gen_ai.evaluation.result",
        attributes=attributes("event_only"),
        context=trace.set_span_in_context(span),
    )
