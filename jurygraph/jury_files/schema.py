"""What a jury file can hold: each type's keys, taken from its constructor's signature.

`python -m jurygraph.jury_files.schema` prints the JSON Schema.
"""

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from os.path import expanduser, isdir, isfile
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from jurygraph import judges, voting
from jurygraph.calibration.policy import Policy
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.deliberation.deliberation import Deliberation
from jurygraph.judges.base import Judge
from jurygraph.juries.cascade import Cascade
from jurygraph.juries.jury import Jury
from jurygraph.jury_files.importing import REFERENCE, import_object
from jurygraph.voting.stages import StopOn
from jurygraph.voting.strategies import Strategy, as_strategy


class Key(NamedTuple):
    """An argument that is written otherwise in a file than in Python.

    `convert` makes the argument from the written value and the jury file's folder. It runs once
    the whole jury has been checked, so it may import the user's code.
    """

    written: Any
    convert: Callable[[Any, Path], Any] = lambda value, folder: value


class ModelOptions(BaseModel, extra="allow"):
    """A model's name, and options for its LangChain class."""

    model: str
    price: dict[str, float] | None = None


def _refers_to(definition: str) -> Any:
    # The reader checks what is inside, one judge at a time. Pydantic would try to follow "$ref".
    return Annotated[Any, WithJsonSchema({"$later": f"#/$defs/{definition}"})]


def _model_in(model: Any, folder: Path) -> Any:
    """A `local:` file is looked for beside the jury file first, as a module is."""
    if isinstance(model, list):
        return [_model_in(each, folder) for each in model]
    if isinstance(model, dict):
        return model | {"model": _model_in(model["model"], folder)}
    if not model.strip():
        raise InputError('The model has no name. Give one, such as "provider:name" or "local:".')
    provider, _, name = model.strip().partition(":")
    file = folder / name.strip()
    return f"local:{file}" if provider == "local" and isfile(file) else model  # noqa: PTH113


def _classifier_in(model: str, folder: Path) -> str | Path:
    """A name on the hub, unless a folder beside the jury file has it."""
    return folder / model if model.strip() and isdir(folder / model) else model  # noqa: PTH112


Reference = Annotated[str, Field(pattern=REFERENCE)]
_Models = str | ModelOptions | Annotated[list[str | ModelOptions], Field(min_length=1)]
_Seat, _Stage = _refers_to("Seat"), _refers_to("Stage")

OBJECT = Key(Reference, lambda name, folder: import_object(name, folder=folder))
PATH = Key(Annotated[str, Field(min_length=1)], lambda path, folder: folder / expanduser(path))  # noqa: PTH111
_TOOLS = Key(
    list[str] | None,
    lambda names, folder: [OBJECT.convert(n, folder) if ":" in n else n for n in names],
)

_KEYS = {
    "judges": Key(list[_Seat] | dict[str, _Seat]),  # type: ignore[valid-type]
    "stages": Key(list[_Stage] | dict[str, _Stage]),  # type: ignore[valid-type]
    "judge": Key(_refers_to("Lone")),
    "strategy": Key(_refers_to("Strategy")),
    "function": OBJECT,
    "model": Key(_Models | None, _model_in),
    "models": Key(list[_Models] | None, _model_in),
    "examples": Key(
        list[judges.Example] | None,
        lambda examples, folder: [
            judges.Example.model_validate(e, context=folder) for e in examples
        ],
    ),
    "sees": Key(str | list[str] | None),
    "veto": Key(str | list[str]),
    "metadata": Key(str | list[str]),
}


class Kind:
    """A `type` in a jury file.

    Its keys are the parameters of `build`, and of `passes_to`, which gets its `**options`.
    `keys` says how to write those that JSON has no type for; None leaves one out.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        /,
        passes_to: Callable[..., Any] | None = None,
        **keys: Key | None,
    ) -> None:
        self.build, self._passes_to, self.keys = build, passes_to, {**_KEYS, **keys}

    @cached_property
    def fields(self) -> dict[str, tuple[Any, Any]]:
        """Each key's type and default."""
        fields: dict[str, tuple[Any, Any]] = {}
        for source in filter(None, [self.build, self._passes_to]):
            for name, each in inspect.signature(source, eval_str=True).parameters.items():
                key = self.keys.get(name, Key(each.annotation))
                if key and each.kind is not each.VAR_KEYWORD:
                    default = ... if each.default is each.empty else each.default
                    fields.setdefault(name, (key.written, default))
        return fields

    @cached_property
    def model(self) -> type[BaseModel]:
        return _model(self.fields)


def _model(fields: Mapping[str, tuple[Any, Any]]) -> type[BaseModel]:
    # By alias, since keys such as `schema` are taken on a pydantic model.
    aliased: dict[str, Any] = {
        f"key_{name}": (written, Field(default, alias=name))
        for name, (written, default) in fields.items()
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model("Keys", __config__=config, **aliased)


def _python(function: Any, **options: Any) -> Judge:
    """A function of a case, or a judge, graph or runnable that was made in Python."""
    if not isinstance(function, Judge):
        return judges.FunctionJudge(function, **options)
    for option in ("timeout", "version"):
        if option in options:
            raise InputError(f"{option} is for a function. Set this judge's own where it is made.")
    judge = copy.copy(function)
    if options.get("name") is not None:
        vars(judge)["given_name"] = check("name", options["name"], NonBlank)  # it may be frozen
    return judge


def _own_strategy(function: Any) -> Strategy:
    """Your own function of the judgments."""
    if not (callable(function) or isinstance(function, Strategy)):
        raise InputError(f"function names a {type(function).__name__}. Name a function.")
    return as_strategy(function)


def _policy(path: Path) -> Policy:
    """A policy that `jurygraph calibrate` saved."""
    return Policy.load(path)


def _deliberation(criteria: str, *, sees: list[str] | None = None, **options: Any) -> Judge:
    """A panel that votes blind on whether the output meets `criteria`, argues, and commits."""
    return Deliberation(**options).as_judge(criteria, sees=sees)


def _include(path: Path, *, name: str | None = None) -> Path:
    """The judge or jury in another file."""
    return path


TYPES = {
    "jury": Kind(Jury),
    "cascade": Kind(Cascade),
    "repeat": Kind(Jury.repeat, Jury, judges=None),
    "second_opinion": Kind(Jury.second_opinion),
    "include": Kind(_include, path=PATH),
    "llm": Kind(judges.LLMJudge),
    "pairwise": Kind(judges.PairwiseJudge),
    "entailment": Kind(judges.Entailment, model=Key(str, _classifier_in)),
    "checklist": Kind(judges.Checklist, items=Key(list[str | dict[str, Any]] | None)),
    "agent": Kind(judges.AgentJudge, tools=_TOOLS, commands=Key(list[str | list[str]])),
    "deliberation": Kind(
        _deliberation,
        Deliberation,
        jurors=Key(list[str | dict[str, str | list[str]]] | None),
        tools=Key(
            list[Reference] | None,
            lambda names, folder: [OBJECT.convert(name, folder) for name in names],
        ),
        workspace=PATH,
    ),
    "human": Kind(judges.HumanJudge),
    "python": Kind(_python, judges.FunctionJudge),
    "equals": Kind(judges.Equals),
    "contains": Kind(judges.Contains),
    "regex": Kind(judges.Regex),
    "length": Kind(judges.Length),
    "valid_json": Kind(judges.ValidJson),
    "numeric_match": Kind(judges.NumericMatch),
    "tool_calls": Kind(
        judges.ToolCalls,
        expected=Key(list[str | dict[str, Any]] | None),
        forbidden=Key(str | list[str]),
    ),
    "file_exists": Kind(judges.FileExists),
    "file_content": Kind(judges.FileContent),
    "command": Kind(judges.Command),
    "build": Kind(judges.Build),
    "tests": Kind(judges.Tests),
}
STRATEGIES = {
    "majority": Kind(voting.Majority),
    "all_must_pass": Kind(voting.AllMustPass),
    "consensus": Kind(voting.Consensus),
    "weighted_average": Kind(voting.WeightedAverage),
    "median": Kind(voting.Median),
    "at_least": Kind(voting.AtLeast),
    "python": Kind(_own_strategy),
    "policy": Kind(_policy, path=PATH),
}


class Seating(BaseModel, extra="forbid", allow_inf_nan=False):
    """The keys that belong to a judge's place, not to the judge."""

    weight: float = Field(1, gt=0, description="On a seat of a jury: how much its vote counts.")
    stop_on: StopOn = Field("fail", description="On a stage of a cascade: what ends the run.")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a jury file, for editors."""
    shared: Any = [(judges.Example, "validation"), (ModelOptions, "validation")]
    definitions = models_json_schema(shared, schema_generator=_Untitled)[1]["$defs"]
    seating = Seating.model_json_schema(schema_generator=_Untitled)["properties"]

    def one_of(table: Mapping[str, Kind], prefix: str, more: Mapping[str, Any]) -> dict[str, Any]:
        for name, kind in table.items():
            keys = kind.model.model_json_schema(schema_generator=_Untitled)
            definitions.update(keys.pop("$defs", {}))
            summary = (inspect.getdoc(kind.build) or "").partition("\n\n")[0]
            definitions[prefix + name] = keys | {
                "title": name,
                "description": " ".join(summary.split()),
                "properties": {"type": {"const": name}, **keys["properties"], **more},
            }
        return {
            "type": "object",
            "required": ["type"],
            "properties": {
                "type": {"enum": list(table)},
                **{key: seating[key] for key in more if key in seating},
            },
            "allOf": [
                {
                    "if": {"required": ["type"], "properties": {"type": {"const": name}}},
                    "then": {"$ref": f"#/$defs/{prefix}{name}"},
                }
                for name in table
            ],
        }

    definitions["Judge"] = one_of(TYPES, "", dict.fromkeys([*seating, "$schema"], True))
    for place, barred in {"Seat": ["stop_on"], "Stage": ["weight"], "Lone": [*seating]}.items():
        definitions[place] = {
            "allOf": [{"$ref": "#/$defs/Judge"}],
            "properties": dict.fromkeys(barred, False),
        }
    by_name = [
        name
        for name, kind in STRATEGIES.items()
        if all(default is not ... for _, default in kind.fields.values())
    ]
    own = {"type": "string", "pattern": REFERENCE}
    definitions["Strategy"] = {
        "anyOf": [{"enum": by_name}, own, one_of(STRATEGIES, "strategy.", {})]
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A jurygraph jury file",
        "allOf": [{"$ref": "#/$defs/Lone"}],
        "$defs": definitions,
    }
    return dict(json.loads(json.dumps(schema).replace('"$later"', '"$ref"')))


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
