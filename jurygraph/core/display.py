"""The hooks by which a value shows itself in a notebook, and a judgment explains itself.

The reports know every value, so no value may import them. The package's `__init__`, which is
above both and always runs first, hands over the functions that render.
"""

from collections.abc import Callable
from typing import Any

renderers: dict[str, Callable[[Any], str]] = {}
"""Under `html` and `text`."""


class Displayed:
    """Shown as HTML in a notebook, by the template that `reports.notebook` has for its class."""

    def _repr_html_(self) -> str:
        return renderers["html"](self)
