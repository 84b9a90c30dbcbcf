"""Getting a model from the Hugging Face hub into the cache, once."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partialmethod
from pathlib import Path

from jurygraph.core.errors import SetupError

REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"


def cache() -> Path:
    if chosen := os.environ.get("JURYGRAPH_CACHE"):
        return Path(chosen).expanduser().absolute() / "models"
    # The same on every system, like the Hugging Face cache. `platformdirs` would name another
    # folder on macOS and Windows, and so fetch their gigabytes again.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jurygraph/models"


def make_once(name: str, folder: Path, target: Path, build: Callable[[Path], Path]) -> None:
    """Make `target`, in the model's `folder`, of what `build` leaves in a folder to work in."""
    from filelock import FileLock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            say(f"Waiting for another process that is fetching {name}.")
            lock.acquire()
        try:
            if not target.exists():
                work = folder / ".partial"
                # A killed download, which the hub never resumes.
                for leftover in work.rglob("*.incomplete"):
                    leftover.unlink()
                # Only a finished model gets the final name. After an interruption the finished
                # downloads wait in `work`, and the next attempt starts from them.
                build(work).replace(target)
                shutil.rmtree(work, ignore_errors=True)
        finally:
            lock.release()
    except OSError as error:
        raise SetupError(
            f"{name} can't be saved in {folder}: {error}. "
            "Make room there, or set JURYGRAPH_CACHE to another folder."
        ) from error


def flush(file: Path) -> None:
    """Before it gets its final name, which a power cut would leave on a file that isn't whole."""
    with file.open("r+b") as written:
        os.fsync(written.fileno())


def download(
    repo: str, patterns: list[str], work: Path, forms: str, *, announce: bool = False
) -> None:
    """`forms` says, in an error, which names are taken."""
    import huggingface_hub as hub

    try:
        files = hub.snapshot_download(
            repo, allow_patterns=patterns, local_dir=work, dry_run=True, tqdm_class=_no_bar()
        )
        if not files:
            raise SetupError(f"{repo} has no {patterns[0]}. {forms}")
        size = sum(file.file_size or 0 for file in files if file.will_download)
        if announce and size:
            amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
            say(f"Downloading {repo} ({amount}) to {work.parent}. This happens once.")
        for file in files:
            bar = None if announce else _no_bar()
            hub.hf_hub_download(repo, file.filename, local_dir=work, tqdm_class=bar)
    except (SetupError, PermissionError):
        raise
    except Exception as error:  # the hub client, its HTTP library and its Rust core each raise
        raise SetupError(_explain(repo, error, forms)) from error


def _explain(repo: str, error: Exception, forms: str) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if getattr(getattr(cause, "response", None), "status_code", None) in (401, 403, 404):
            return (
                f"{repo} isn't on the Hugging Face hub, or isn't open to you. Check the name; "
                f"a private or gated model needs HF_TOKEN. {forms}"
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


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
