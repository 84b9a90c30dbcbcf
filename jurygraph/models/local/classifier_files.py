"""From a classifier's name or folder to its ONNX files in the cache, made once."""

import json
import os
import re
import shutil
from functools import partial
from pathlib import Path

from jurygraph.core.errors import SetupError, require
from jurygraph.core.values import digest
from jurygraph.models.local import hub

DEFAULT = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"

_SMALL_FILES = ["config.json", "tokenizer.json"]
_WEIGHTS = "model*.safetensors"
_FORMS = (
    "Give owner/repo of a DeBERTa-v3 classifier, or a folder with its config.json, "
    "tokenizer.json and model.safetensors."
)


def folder_of(model: str) -> Path | None:
    """None for a name on the hub."""
    # pathlib's own raise on an unknown ~user, a name that is too long, or a closed folder.
    path = os.path.expanduser(model)  # noqa: PTH111
    return Path(path).resolve() if os.path.isdir(path) else None  # noqa: PTH112


def edition(folder: Path) -> str:
    """Other files in the same folder are another model."""
    files = sorted(file for pattern in (*_SMALL_FILES, _WEIGHTS) for file in folder.glob(pattern))
    return digest([[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files])[
        :12
    ]


def needs_download(model: str) -> bool:
    """Whether `fetch` would go to the network. It raises what `fetch` would before that."""
    return not (os.path.exists(_locate(model)) or folder_of(model))  # noqa: PTH110


def _locate(model: str) -> Path:
    """Where the converted model is or will be."""
    # Unless this is set before its import, onnxruntime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for module in ("onnxruntime", "onnx", "tokenizers", "gguf", "huggingface_hub", "filelock"):
        require(module, "local")
    if folder := folder_of(model):
        for pattern in (*_SMALL_FILES, _WEIGHTS):
            if not any(folder.glob(pattern)):
                raise SetupError(f"{folder} has no {pattern}. {_FORMS}")
        return hub.cache() / "_folders" / f"{folder.name[:60]}-{edition(folder)}" / "onnx-v1"
    if not re.fullmatch(hub.REPOSITORY, model):
        raise SetupError(f"There is no model's folder at {Path(model).absolute()}. {_FORMS}")
    return hub.cache() / model / "onnx-v1"


def fetch(model: str) -> Path:
    """The converted model's folder. The network is used only if it isn't in the cache yet."""
    target = _locate(model)
    if not os.path.exists(target):  # noqa: PTH110
        hub.make_once(model, target.parent, target, partial(_build, model))
    return target


def _build(model: str, work: Path) -> Path:
    from jurygraph.models.local.deberta import convert, read_config

    source, converted = folder_of(model) or work, work / "converted"
    try:
        if source == work:
            hub.download(model, _SMALL_FILES, work, _FORMS)
            read_config(work, model)
            if not (work / "tokenizer.json").exists():
                raise SetupError(f"{model} has no tokenizer.json. {_FORMS}")
            hub.download(model, [_WEIGHTS], work, _FORMS, announce=True)
        json.loads((source / "tokenizer.json").read_bytes())
        converted.mkdir(parents=True, exist_ok=True)
        convert(source, converted, model)
    except (ValueError, LookupError, AttributeError, FileNotFoundError) as error:
        shutil.rmtree(work, ignore_errors=True)  # or a damaged download would be used again
        raise SetupError(
            f"{model} can't be converted: a file is damaged or lacks a part ({error!r:.200}). "
            f"{_FORMS}"
        ) from error
    shutil.copyfile(source / "tokenizer.json", converted / "tokenizer.json")
    for file in converted.iterdir():
        hub.flush(file)
    return converted
