"""From a model's name to a GGUF file on this machine, downloading and converting it once."""

import os
import re
from functools import partial
from pathlib import Path

from jurygraph.core.errors import SetupError, require
from jurygraph.models.local import hub

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_ON_HUB = re.compile(rf"({hub.REPOSITORY})((?:/\w[\w .+-]*)*/\w[\w .+-]*\.gguf)?")
_FORMS = "Give the path of a GGUF file, owner/repo/file.gguf, or owner/repo of a SmolLM2 model."


def locate(model: str) -> tuple[Path, str, str]:
    """Where the GGUF file for `model` is or will be, and its repository and file on the hub."""
    # pathlib's own raise on an unknown ~user, a name that is too long, or a closed folder.
    path = Path(os.path.expanduser(model))  # noqa: PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return path.resolve(), "", ""
    if os.path.isdir(path):  # noqa: PTH112
        raise SetupError(f"The model {model!r} is a folder. {_FORMS}")
    match = _ON_HUB.fullmatch(model)
    if match is None or (match[2] is None and model.endswith(".gguf")):
        raise SetupError(f"There is no model file at {path.absolute()}. {_FORMS}")
    repo, file = match[1], (match[2] or "").lstrip("/")
    return hub.cache() / repo / (file or "converted-v1.gguf"), repo, file


def fetch(model: str) -> Path:
    """The GGUF file for `model`. The network is used only if it isn't in the cache yet."""
    target, repo, file = locate(model)
    if os.path.exists(target):  # noqa: PTH110
        return target

    for module in ("huggingface_hub", "filelock", "gguf"):
        require(module, "local")
    hub.make_once(repo, hub.cache() / repo, target, partial(_build, repo, file))
    return target


def _build(repo: str, file: str, work: Path) -> Path:
    if file:
        hub.download(repo, [file], work, _FORMS, announce=True)
        return work / file

    from jurygraph.models.local.convert import convert, describe

    hub.download(repo, ["config.json", "tokenizer*.json", "chat_template.jinja"], work, _FORMS)
    describe(work, repo)
    hub.download(repo, ["model*.safetensors"], work, _FORMS, announce=True)
    hub.say("Converting it for llama.cpp.")
    converted = work / "model.gguf"
    convert(work, converted, repo)
    hub.flush(converted)
    return converted
