"""The public surface, which every later release has to keep.

After adding to it, record it with `python tests/test_api.py > tests/api.txt`. A line that leaves
that file is a broken promise.
"""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import typer.main
from pydantic import BaseModel

from jurygraph.cli import app

DOCS = Path(__file__).parent.parent / "docs"
API = (DOCS / "api.md").read_text()
MODULES = ["", ".judges", ".voting", ".deliberation", ".review", ".models.local", ".testing"]


def public_names():
    for module in (importlib.import_module(f"jurygraph{name}") for name in MODULES):
        for name in sorted(module.__all__):
            yield f"{module.__name__}.{name}", getattr(module, name)


def parameters(function):
    def bare(parameter):
        default = parameter.default
        simple = default is parameter.empty or isinstance(default, str | int | float | tuple | None)
        return parameter.replace(annotation=parameter.empty, default=default if simple else ...)

    listed = inspect.signature(function).parameters.values()
    return str(inspect.Signature([bare(each) for each in listed if each.name != "self"]))


def members(kind):
    for owner in (each for each in kind.__mro__ if each.__module__.startswith("jurygraph")):
        fields = owner.__annotations__ if issubclass(owner, BaseModel) else ()
        for name in {*vars(owner), *fields} - {"model_config", "model_post_init"}:
            value = getattr(kind, name, None)
            if name == "__init__" and not issubclass(kind, BaseModel):
                yield "" if kind.__name__ == "Results" else parameters(value)
            elif f"`{name}`" in API or (kind.__name__ == "Results" and name[0] != "_"):
                is_method = inspect.isroutine(value) and callable(value)
                yield f".{name}{parameters(value) if is_method else ''}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield name, flag if flag.startswith("-") else flag.upper()


def surface():
    seen = []
    for name, value in public_names():
        yield name + (parameters(value) if inspect.isfunction(value) else "")
        if inspect.isclass(value) and value not in seen:
            seen.append(value)
            yield from (name + member for member in sorted(set(members(value)) - {""}))
    yield from (f"jurygraph {command} {flag}" for command, flag in flags())


def test_the_public_surface_is_the_recorded_one():
    assert list(surface()) == Path(__file__).with_name("api.txt").read_text().splitlines()


def test_the_reference_pages_name_all_of_it():
    cli = (DOCS / "cli.md").read_text()
    assert [name for name, _ in public_names() if f"`{name.rpartition('.')[2]}" not in API] == []
    sections = {part.split()[0]: part for part in cli.split("\n## ")}
    assert [(name, flag) for name, flag in flags() if flag not in sections[name]] == []


def test_a_jury_loads_no_provider_and_no_numerical_package():
    code = (
        "import sys, jurygraph; print(*sys.modules)\n"
        "jurygraph.Jury([jurygraph.LLMJudge('Kind.', model='openai:m')]); print(*sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    bare, with_a_jury = (set(line.split()) for line in lines)
    assert not {"langgraph", "pydantic"} & bare
    assert not {"openai", "anthropic", "ollama", "networkx", "numpy"} & with_a_jury


if __name__ == "__main__":
    print("\n".join(surface()))
