"""Filling the HTML templates, so that whatever a user or a model wrote stays text."""

import json
import sys
from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jurygraph.core.case import images_in, implied_in
from jurygraph.core.errors import InputError
from jurygraph.core.transcripts import entries
from jurygraph.core.values import fix_surrogates
from jurygraph.deliberation.record import Decision
from jurygraph.reports.decision import before, lookups, quotes
from jurygraph.reports.rows import comparisons, on_labels
from jurygraph.reports.text import count, money, one_line, percent, usage_line, visible

MOST_CHARACTERS = 50_000


@cache
def templates(*, whole: bool = False) -> Environment:
    """The templates. A whole page extends `page.html`, and a notebook's output `fragment.html`.

    With `whole`, no long text is clipped.
    """
    environment = Environment(
        loader=PackageLoader("jurygraph.reports"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        as_decision=_as_decision,
        before=before,
        clipped=partial(clipped, limit=sys.maxsize) if whole else clipped,
        comparisons=comparisons,
        counted=count,
        entries=lambda case: list(entries(case.messages or (), case.images)),
        images_in=images_in,
        implied=lambda case: implied_in(vars(case)),
        lookups=lookups,
        money=money,
        number="{:,}".format,
        on_labels=on_labels,
        one_line=one_line,
        percent=percent,
        quotes=quotes,
        script_hash=_script_hash,
        usage_line=usage_line,
    )
    environment.tests["tool_record"] = _is_tool_record
    return environment


def render(template: str, /, **values: Any) -> str:
    return templates().get_template(template).render(values)


def macros(template: str) -> Any:
    """A template's macros, to call as functions."""
    return templates().get_template(template).module


def clipped(value: object, limit: int = MOST_CHARACTERS) -> str:
    """A string, or JSON for anything else. Of a long one, the start and the end."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= limit:
        return text
    gap = f"\n[… {count(len(text) - limit, 'character')} not shown …]\n"
    return text[: limit // 2] + gap + text[-limit // 2 :]


def _as_text(value: object) -> object:
    """Escaping stops markup, but not a control character that hides or reorders text."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(fix_surrogates(value))
    return value


def _is_tool_record(value: object) -> bool:
    """Whether this is what an agent judge records. Any judge may put anything in its metadata."""
    return isinstance(value, list) and all(
        isinstance(call, dict) and "tool" in call for call in value
    )


def _as_decision(value: object) -> object:
    """The decision that a deliberation in a seat keeps in its metadata, if this is one."""
    if not isinstance(value, dict):
        return None
    try:
        return Decision.of(value)
    except InputError:
        return None


def _script_hash(script: str) -> str:
    return f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"
