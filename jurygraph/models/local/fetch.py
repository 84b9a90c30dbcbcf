"""From a model's name to a GGUF file on this machine, downloading and converting it once."""

import os
import re
import shutil
import sys
from functools import partialmethod
from pathlib import Path

from jurygraph.core.errors import SetupError, require

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w .+-]*)*/\w[\w .+-]*\.gguf)?")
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
    return _cache() / repo / (file or "converted-v1.gguf"), repo, file


def fetch(model: str) -> Path:
    """The GGUF file for `model`. The network is used only if it isn't in the cache yet."""
    target, repo, file = locate(model)
    if os.path.exists(target):  # noqa: PTH110
        return target

    for module in ("huggingface_hub", "filelock", "gguf"):
        require(module, "local")
    from filelock import FileLock

    folder = _cache() / repo
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            _say(f"Waiting for another process that is fetching {repo}.")
            lock.acquire()
        try:
            if not target.exists():
                work = folder / ".partial"
                # Only a finished file gets the final name. After an interruption the finished
                # downloads wait in `work`, and the next attempt starts from them.
                _build(repo, file, work).replace(target)
                shutil.rmtree(work, ignore_errors=True)
        finally:
            lock.release()
    except OSError as error:
        raise SetupError(
            f"{model} can't be saved in {folder}: {error}. "
            "Make room there, or set JURYGRAPH_CACHE to another folder."
        ) from error
    return target


def _cache() -> Path:
    if chosen := os.environ.get("JURYGRAPH_CACHE"):
        return Path(chosen).expanduser().absolute() / "models"
    # The same on every system, like the Hugging Face cache. `platformdirs` would name another
    # folder on macOS and Windows, and so fetch their gigabytes again.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jurygraph/models"


def _build(repo: str, file: str, work: Path) -> Path:
    for leftover in work.rglob("*.incomplete"):  # a killed download, which the hub never resumes
        leftover.unlink()
    if file:
        _download(repo, [file], work, announce=True)
        return work / file

    from jurygraph.models.local.convert import convert, describe

    _download(repo, ["config.json", "tokenizer*.json", "chat_template.jinja"], work)
    describe(work, repo)
    _download(repo, ["model*.safetensors"], work, announce=True)
    _say("Converting it for llama.cpp.")
    converted = work / "model.gguf"
    convert(work, converted, repo)
    with converted.open("r+b") as written:
        os.fsync(written.fileno())
    return converted


def _download(repo: str, patterns: list[str], work: Path, *, announce: bool = False) -> None:
    import huggingface_hub as hub

    try:
        files = hub.snapshot_download(
            repo, allow_patterns=patterns, local_dir=work, dry_run=True, tqdm_class=_no_bar()
        )
        if not files:
            raise SetupError(f"{repo} has no {patterns[0]}. {_FORMS}")
        size = sum(file.file_size or 0 for file in files if file.will_download)
        if announce and size:
            amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
            _say(f"Downloading {repo} ({amount}) to {work.parent}. This happens once.")
        for file in files:
            bar = None if announce else _no_bar()
            hub.hf_hub_download(repo, file.filename, local_dir=work, tqdm_class=bar)
    except (SetupError, PermissionError):
        raise
    except Exception as error:  # the hub client, its HTTP library and its Rust core each raise
        raise SetupError(_explain(repo, error)) from error


def _explain(repo: str, error: Exception) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if getattr(getattr(cause, "response", None), "status_code", None) in (401, 403, 404):
            return (
                f"{repo} isn't on the Hugging Face hub, or isn't open to you. Check the name; "
                f"a private or gated model needs HF_TOKEN. {_FORMS}"
            )
        cause = cause.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return (
        f"{repo} couldn't be downloaded: {first_line} "
        "Check the connection and the free disk space, and run the same command again."
    )


def _no_bar() -> type:
    from tqdm import tqdm

    return type("Hidden", (tqdm,), {"__init__": partialmethod(tqdm.__init__, disable=True)})


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
