"""No module depends on itself, by any kind of import: at the top, in a function or for types."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import networkx
import pytest

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "jurygraph").rglob("*.py")
}


def imported_by(source, module, package):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    inside = f"{origin}.{alias.name}"
                    yield inside if inside in FILES else origin
            case ast.Call(args=[name, *_]) if ast.unparse(node.func).endswith("import_module"):
                pattern = names_spelled_by(name, module)
                yield from (other for other in FILES if re.fullmatch(pattern, other))


def names_spelled_by(node, module):
    """A pattern for the modules that a string may name. A bare variable names a user's module."""
    match node:
        case ast.Constant():
            return re.escape(node.value)
        case ast.JoinedStr():
            return "".join(names_spelled_by(part, module) for part in node.values)
        case ast.FormattedValue():
            return re.escape(module) if ast.unparse(node.value) == "__name__" else ".+"
    return ""


def test_there_is_no_import_cycle():
    graph = networkx.DiGraph()
    for module, path in FILES.items():
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for other in imported_by(path.read_text(encoding="utf-8"), module, package):
            if other in FILES and other != module:
                graph.add_edge(module, other)
    tangles = [part for part in networkx.strongly_connected_components(graph) if len(part) > 1]
    assert [networkx.find_cycle(graph.subgraph(part)) for part in tangles] == []


@pytest.mark.parametrize(
    "source",
    [
        "def later():\n    from jurygraph.core.case import Case",
        "if TYPE_CHECKING:\n    from jurygraph.core import case",
        "from .case import Case",
        "importlib.import_module('jurygraph.core.case')",
        "import_module(f'jurygraph.core.{name}')",
    ],
)
def test_every_kind_of_import_is_counted(source):
    assert "jurygraph.core.case" in imported_by(source, "jurygraph.core.other", "jurygraph.core")
