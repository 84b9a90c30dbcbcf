"""The public surface, which every later release has to keep.

`api.txt` lists it, and is edited by hand. A line that leaves it, or loses a parameter, is a broken
promise.
"""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import typer.main

from jurygraph.cli import app

DOCS = Path(__file__).parent.parent / "docs" / "reference"
API = (DOCS / "api.md").read_text()
LISTED = Path(__file__).with_name("api.txt").read_text().splitlines()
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


def as_it_is_now(line):
    name, has_parameters, _ = line.partition("(")
    if has_parameters:
        value = pkgutil.resolve_name(name)
        return name + parameters(value.__init__ if inspect.isclass(value) else value)
    path, _, member = name.rpartition(".")
    owner = pkgutil.resolve_name(path)
    is_field = inspect.isclass(owner) and member in getattr(owner, "model_fields", ())
    return name if is_field or hasattr(owner, member) else None


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield name, flag if flag.startswith("-") else flag.upper()


def test_every_listed_name_exists_with_the_listed_parameters():
    names = [line for line in LISTED if line.startswith("jurygraph.")]
    assert [as_it_is_now(line) for line in names] == names


def test_every_exported_name_is_listed():
    listed = {line.partition("(")[0] for line in LISTED}
    assert [name for name, _ in public_names() if name not in listed] == []


def test_the_commands_have_just_the_listed_flags():
    listed = [line for line in LISTED if line.startswith("jurygraph ")]
    assert [f"jurygraph {command} {flag}" for command, flag in flags()] == listed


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
