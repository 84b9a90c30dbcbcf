"""The hook by which a value shows itself in a notebook.

The reports know every value, so no value may import them. The package's `__init__`, which is
above both and always runs first, hands over the function that renders.
"""

from collections.abc import Callable

_render: Callable[[object], str]


def render_with(render: Callable[[object], str]) -> None:
    global _render
    _render = render


class Displayed:
    """Shown as HTML in a notebook, by the template that `reports.notebook` has for its class."""

    def _repr_html_(self) -> str:
        return _render(self)
