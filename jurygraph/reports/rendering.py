"""Filling the HTML templates, so that whatever a user or a model wrote stays text."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jurygraph.core.values import mend_text
from jurygraph.reports.text import count, money, one_line, usage_line, visible

MOST_CHARACTERS = 50_000


@cache
def templates() -> Environment:
    """The templates. A whole page extends `page.html`, and a notebook's output `fragment.html`."""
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
        clipped=clipped,
        counted=count,
        money=money,
        number="{:,}".format,
        one_line=one_line,
        percent="{:.1%}".format,
        script_hash=_script_hash,
        usage_line=usage_line,
    )
    return environment


def render(template: str, /, **values: Any) -> str:
    return templates().get_template(template).render(values)


def clipped(value: object, limit: int = MOST_CHARACTERS) -> str:
    """A text, or JSON for anything else. Of a long one, the start and the end."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= limit:
        return text
    gap = f"\n[… {count(len(text) - limit, 'character')} not shown …]\n"
    return text[: limit // 2] + gap + text[-limit // 2 :]


def _as_text(value: object) -> object:
    """Escaping stops markup, but not a control character that hides or reorders text."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(mend_text(value))
    return value


def _script_hash(script: str) -> str:
    return f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"
