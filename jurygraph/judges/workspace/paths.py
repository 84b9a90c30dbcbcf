"""Reaching the files of a workspace, and no others."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jurygraph.core.decoding import Decoded, decode_leniently
from jurygraph.core.errors import Failure, InputError
from jurygraph.judges.text.matching import quote

MAX_BYTES = 10_000_000
BULK = re.compile(r"node_modules|__pycache__|\.?venv|\.tox|\.\w+_cache")
Inodes = Callable[[Path], set[tuple[int, int]]]
_PRIVATE = re.compile(
    r"\.(git|hg|svn|jurygraph|ssh|aws|azure|gnupg|kube|docker|secrets?)"
    r"|\.(envrc|netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dev\.vars)"
    r"|\.env([._~-].*)?(?<!example)(?<!sample)(?<!template)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*"
    r"|.*\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate(\.backup)?)"
    r"|\.?(secrets?|credentials|client_secret.*|service[_-]account.*)\.(json|ya?ml|toml|ini|txt)",
    re.IGNORECASE | re.DOTALL,
)


class Refused(Exception):
    """A path does not lead to what was asked for. The message says why, in one sentence."""


class NotText(Refused):
    """A file holds a NUL."""


def read_workspace(given: object) -> Path:
    """The folder that a user named, resolved."""
    named = isinstance(given, str | Path) and str(given).strip()
    if not (named and os.path.isdir(str(given))):  # noqa: PTH112 - Path.is_dir can raise
        raise InputError(f"The workspace {str(given)!r:.200} is not a folder.")
    return Path(str(given)).resolve()


def confine(root: Path, path: str) -> Path:
    """Where `path` really leads, links followed. `root` must itself be resolved."""
    try:
        # First, so that no refusal tells whether something outside exists.
        _check_inside(root, (root / path).resolve(), path)
        # That gives up at a loop or a missing folder, and leaves the links after it unfollowed.
        (root / path).stat()
        target = (root / path).resolve(strict=True)
    except (FileNotFoundError, NotADirectoryError):
        raise Refused(f"{quote(path)} does not exist.") from None
    except PermissionError:
        raise  # it may well be there, so this is not for us to rule on
    except (OSError, RuntimeError, ValueError):  # too long, a loop of links, a NUL
        raise Refused(f"{quote(path)} is not a usable path.") from None
    _check_inside(root, target, path)
    return target


def _check_inside(root: Path, target: Path, path: str) -> None:
    if not target.is_relative_to(root):
        raise Refused(f"{quote(path)} leads outside the workspace.")


def is_private(path: Path) -> bool:
    """Whether a path within a workspace has the name of something that holds secrets."""
    return any(map(_PRIVATE.fullmatch, path.parts))


def private_inodes(root: Path) -> set[tuple[int, int]]:
    """The device and inode of each private file, which is all that a hard link has of it."""
    found = set()
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not BULK.fullmatch(name)]
        for file in (Path(folder, name) for name in names):
            if is_private(file.relative_to(root)):
                with suppress(OSError):
                    about = file.stat()
                    found.add((about.st_dev, about.st_ino))
    return found


def find_file(root: Path, path: str, inodes: Inodes = private_inodes) -> Path:
    """The regular file at `path`. Reading anything else, such as a pipe, could wait for ever."""
    target = confine(root, path)
    about = target.stat()
    linked = target.is_file() and about.st_nlink > 1
    private = is_private(target.relative_to(root)) or (
        linked and (about.st_dev, about.st_ino) in inodes(root)
    )
    # A user may name a private file. A link that the judged work made may not choose one.
    if private and not is_private(Path(path)):
        raise Refused(f"{quote(path)} leads to a file that is withheld, as it may hold secrets.")
    if not target.is_file():
        raise Refused(f"{quote(path)} is {'a folder, ' if target.is_dir() else ''}not a file.")
    return target


def read_text(root: Path, path: str, inodes: Inodes = private_inodes) -> Decoded:
    """A file's text, with how far its decoding can be trusted."""
    with find_file(root, path, inodes).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Failure("too_large", f"{quote(path)} is over the limit of {MAX_BYTES // 10**6} MB.")
    decoded = decode_leniently(data)
    if "\0" in decoded.text:
        raise NotText(f"{quote(path)} is not a text file, or is UTF-16 with no byte order mark.")
    return decoded
