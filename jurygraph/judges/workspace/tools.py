"""The tools with which a model looks into a workspace."""

import re
import shlex
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Annotated

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import ValidationError

from jurygraph.core.checks import Positive, checked
from jurygraph.core.decoding import Decoded
from jurygraph.core.errors import Failure, explain
from jurygraph.core.values import fix_surrogates
from jurygraph.judges.text.matching import canonical, quote
from jurygraph.judges.workspace import process
from jurygraph.judges.workspace.paths import (
    BULK,
    Inodes,
    NotText,
    Refused,
    confine,
    is_private,
    private_inodes,
    read_text,
    read_workspace,
)
from jurygraph.runtime.bridge import block, in_thread
from jurygraph.runtime.user_code import built_in

_MAX_CHARACTERS = 12_000
_MAX_LINE = 2_000
_MAX_NAMED = 10
_SEARCH_SECONDS = 10


@checked
def workspace_tools(
    root: str | Path,
    *,
    commands: Sequence[str | Sequence[str]] = (),
    timeout: Positive = 120.0,
) -> list[BaseTool]:
    """LangChain tools that list, read and search the files under `root`, and can change none.

    If `commands` names any, `run_command` runs exactly those, for up to `timeout` seconds each.

    >>> workspace_tools(".", commands=["pytest -q"])
    """
    folder, allowed = read_workspace(root), process.read_commands(commands)
    tools = file_tools(folder)
    return [*tools, _command_tool(folder, allowed, timeout)] if allowed else tools


def file_tools(
    root: Path, is_withheld: Callable[[str], bool] = lambda text: False
) -> list[BaseTool]:
    """Those that list, read and search. `is_withheld` hides a file by its content."""
    files = _Files(root, is_withheld)
    return [_tool(each) for each in (files.list_files, files.read_file, files.search_files)]


class _Files:
    """The docstrings of the public methods are what the model reads."""

    def __init__(self, root: Path, is_withheld: Callable[[str], bool]) -> None:
        self.root, self._is_withheld = root, is_withheld

    def list_files(self, path: Annotated[str, "A folder in the workspace."] = ".") -> str:
        """List the files in a folder of the workspace and below it, the nearest first."""
        names = (f"{name}/" if is_folder else name for name, is_folder in self._walk(path))
        return _page(names, lambda _: "List one folder to see more") or "There are no files."

    def read_file(
        self,
        path: Annotated[str, "A file's path in the workspace."],
        start_line: Annotated[int, "The first line to show."] = 1,
    ) -> str:
        """Read a text file of the workspace, with line numbers."""
        decoded = self._read(path)
        lines = _lines(decoded)
        start = max(start_line, 1)
        numbered = (
            f"{number}: {_clip(line, 0, _MAX_LINE)}"
            for number, line in enumerate(lines[start - 1 :], start)
        )
        size = f"The file has {len(lines)} lines"
        page = _page(numbered, lambda shown: f"{size}. Go on with start_line={start + shown}")
        if decoded.trust != "all":
            page += "\n[This file is not plain UTF-8, so some of it may be shown wrongly.]"
        return page or f"{size}."

    def search_files(
        self,
        text: Annotated[str, "Plain text, not a regular expression."],
        path: Annotated[str, "The folder or file to search."] = ".",
    ) -> str:
        """Find the lines in the workspace's files that contain a text, ignoring case."""
        if not text.strip():
            raise Refused("Give a text to search for.")
        hits = self._hits(text, path)
        return _page(hits, lambda _: "Search a smaller folder, or for a longer text")

    def _hits(self, text: str, path: str) -> Iterator[str]:
        """The lines that hold the text, and then whatever may hide more of them."""
        wanted = re.compile(re.escape(canonical(text)), re.IGNORECASE)
        deadline = time.monotonic() + _SEARCH_SECONDS
        found, unread = False, 0
        doubtful, binary, gaps = [], [], []
        inodes = cache(private_inodes)  # in some workspaces every file is a hard link
        for name in (name for name, is_folder in self._walk(path) if not is_folder):
            if time.monotonic() > deadline:
                gaps.append("Out of time before every file was searched. Search a smaller folder.")
                break
            try:
                decoded = self._read(name, inodes)
            except NotText:
                binary.append(name)
                continue
            except Refused:  # a pipe, or withheld
                continue
            except (Failure, OSError):
                unread += 1
                continue
            if not decoded.would_show(text):
                doubtful.append(name)
            for number, line in enumerate(_lines(decoded), 1):
                if hit := wanted.search(line):
                    found = True
                    yield f"{name}:{number}: {_clip(line, max(hit.start() - 100, 0), 240)}"
        if unread:
            gaps.append(f"Files too large or unreadable, and so not searched: {unread}.")
        if doubtful:
            gaps.append(f"Not plain UTF-8, so they may hold the text unseen: {_some(doubtful)}.")
        if not (found or gaps):
            which = "of the files that were searched " if binary else ""
            yield f"No line {which}contains the plain text {quote(text)}."
        if binary and not found:
            gaps.append(f"Not searched, as they are binary or unmarked UTF-16: {_some(binary)}.")
        yield from (f"[{gap}]" for gap in gaps)

    def _admit(self, path: str) -> Path:
        target = confine(self.root, path)
        # Where it leads, so that a link is no way round; as written, as `.env` may be a link.
        if target != self.root and is_private(target.relative_to(self.root) / Path(path).name):
            raise Refused(f"{quote(path)} is withheld, because it may hold secrets.")
        return target

    def _read(self, path: str, inodes: Inodes = private_inodes) -> Decoded:
        self._admit(path)
        decoded = read_text(self.root, path, inodes)
        if self._is_withheld(decoded.text):
            raise Refused(f"{quote(path)} is withheld from you.")
        return decoded

    def _walk(self, path: str) -> Iterator[tuple[str, bool]]:
        """Breadth first, so that one huge folder can't crowd out the files beside it."""
        start = self._admit(path)
        if not start.is_dir():
            yield start.relative_to(self.root).as_posix(), False
            return
        folders = deque([start])
        while folders:
            with suppress(PermissionError):
                for entry in sorted(folders.popleft().iterdir()):
                    name = entry.relative_to(self.root).as_posix()
                    try:
                        is_folder = self._admit(name).is_dir()
                    except (Refused, PermissionError):
                        continue
                    yield name, is_folder
                    if is_folder and not entry.is_symlink() and not BULK.fullmatch(entry.name):
                        folders.append(entry)


def _lines(decoded: Decoded) -> list[str]:
    # Not splitlines, which also breaks at form feeds and so numbers lines as no editor does.
    text = canonical(decoded.text)
    return text.removesuffix("\n").split("\n") if text else []


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _clip(line: str, start: int, width: int) -> str:
    end = start + width
    before = "[…]" if start > 0 else ""
    after = "[…]" if len(line) > end else ""
    return before + line[start:end] + after


def _page(lines: Iterable[str], advice: Callable[[int], str]) -> str:
    shown: list[str] = []
    size = 0
    for line in lines:
        size += len(line) + 1
        if size > _MAX_CHARACTERS:
            shown.append(f"[Cut here. {advice(len(shown))}.]")
            break
        shown.append(line)
    return fix_surrogates("\n".join(shown))  # a file's name need not be valid Unicode


def _command_tool(root: Path, allowed: list[list[str]], timeout: float) -> BaseTool:
    menu = "\n".join(shlex.join(words) for words in allowed)

    @built_in
    async def arun(command: str) -> str:
        words = None
        with suppress(ValueError):
            words = process.split(command)
        if words not in allowed:
            raise ToolException(f"{quote(command)} is not allowed. Give exactly one of:\n{menu}")
        try:
            outcome = await process.run(words, root, timeout=timeout)
        except Failure as failure:
            raise ToolException(failure.message) from None
        return f"The command {outcome.ending}.\n{outcome.excerpt(_MAX_CHARACTERS)}".strip()

    def run_command(command: Annotated[str, "One of the allowed commands, unchanged."]) -> str:
        return block(arun(command))

    return _build(run_command, arun, f"Run exactly one of these in the workspace:\n{menu}")


def _tool(method: Callable[..., str]) -> BaseTool:
    @wraps(method)
    def run(**arguments: object) -> str:
        try:
            return method(**arguments)
        except (Refused, Failure) as refusal:
            raise ToolException(str(refusal)) from None
        except OSError as error:
            raise ToolException(f"That can't be read: {error.strerror}.") from None

    @built_in
    async def arun(**arguments: object) -> str:
        return await in_thread(run, **arguments)

    return _build(run, arun, method.__doc__)


def _build(
    run: Callable[..., str], arun: Callable[..., Awaitable[str]], description: str | None
) -> BaseTool:
    def complain(error: object) -> str:
        return f"Bad arguments: {explain(error) if isinstance(error, ValidationError) else error}"

    return StructuredTool.from_function(
        run, arun, description=description, handle_tool_error=True, handle_validation_error=complain
    )
