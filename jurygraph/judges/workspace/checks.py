"""Judges that look at the files in a case's workspace, or run a command there."""

import re
import shlex
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar, Literal

from jurygraph.core.case import Case
from jurygraph.core.checks import Flag, Positive, checked
from jurygraph.core.decoding import Decoded
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.text.matching import (
    String,
    check_contains,
    check_equals,
    check_pattern,
    compile_pattern,
    quote,
    ruling,
    texts,
)
from jurygraph.judges.workspace import process, projects
from jurygraph.judges.workspace.paths import Refused, find_file, read_text
from jurygraph.judges.workspace.runners import Summary
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.user_code import built_in

BuildTool = Literal["python", "npm", "maven", "gradle", "cargo", "make"]
TestTool = Literal["pytest", "npm", "maven", "gradle", "cargo", "make"]


def _workspace(case: Case) -> Path:
    if case.workspace is None:
        raise Failure("missing_field", "The case has no workspace. Set it to the folder to judge.")
    if not case.workspace.is_dir():
        raise Failure("bad_workspace", f"The workspace {case.workspace} is not a folder.")
    return case.workspace.resolve()


def _relative(path: object) -> str:
    if isinstance(path, str) and "\0" not in path:
        parts = re.split(r"[/\\]", path.strip())
        if not (PureWindowsPath(path).anchor or ".." in parts or parts[-1] in ("", ".")):
            return path
    raise InputError(
        f"path must be a string that names a file inside the workspace, such as 'src/app.py', "
        f"not {path!r:.80}."
    )


class FileExists(Judge):
    """Passes when `path`, or each of a list, is a file inside the case's workspace."""

    scored = False
    needed_fields = ("workspace",)
    only_reads = True

    def __init__(self, path: str | list[str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.path = [_relative(each) for each in texts("path", path)]

    def settings(self) -> Json:
        return {**super().settings(), "path": self.path}

    def assess(self, case: Case) -> Judgment:
        root, faults = _workspace(case), []
        for path in self.path:
            try:
                find_file(root, path)
            except Refused as refusal:
                faults.append(str(refusal))
        return ruling(not faults, " ".join(faults) or f"Found {', '.join(map(quote, self.path))}.")


class FileContent(Judge):
    """Passes when a file's text `equals` a text, `contains` some, or matches a `pattern`.

    Give one of the three. `negate` turns the last two round; a missing file fails either way.

    >>> FileContent("app.py", contains="TODO", negate=True)
    """

    scored = False
    needed_fields = ("workspace",)
    only_reads = True

    @checked
    def __init__(
        self,
        path: str,
        *,
        equals: String | None = None,
        contains: str | list[str] | None = None,
        pattern: str | None = None,
        ignore_case: Flag = False,
        negate: Flag = False,
        name: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(name=name, timeout=timeout)
        if [equals, contains, pattern].count(None) != 2:
            raise InputError("FileContent needs exactly one of `equals`, `contains` and `pattern`.")
        if equals is not None and negate:
            raise InputError("`negate` goes with `contains` or `pattern`, not with `equals`.")
        self.path = _relative(path)
        self.equals = equals
        self.contains = None if contains is None else texts("contains", contains)
        self.pattern = pattern
        self.ignore_case = ignore_case
        self.negate = negate
        self._compiled = (
            None if pattern is None else compile_pattern(pattern, ignore_case=ignore_case)
        )

    def settings(self) -> Json:
        return {**super().settings(), "contains": self.contains}

    def assess(self, case: Case) -> Judgment:
        try:
            decoded = read_text(_workspace(case), self.path)
        except Refused as refusal:
            return ruling(False, str(refusal))
        judgment = self._check(decoded.text)
        if not self._stands(judgment, decoded):
            raise Failure(
                "bad_encoding",
                f"{quote(self.path)} is not plain UTF-8 text, and this check depends on how its "
                "bytes are read. Save it as UTF-8, with no stray bytes.",
            )
        return judgment

    def _stands(self, judgment: Judgment, decoded: Decoded) -> bool:
        """A wrong decoding hides text, so to find something proves more than not to find it."""
        if not self.negate and decoded.trust == "none":
            # In Shift JIS and its like, the byte after one that isn't ASCII may only look like it.
            sure = re.sub(r"[^\0-\x7f]+.?", "\0", decoded.text)
            return bool(self.contains) and self._check(sure).passed
        if not self.negate or not judgment.passed:
            return True
        if self.contains:
            return all(map(decoded.would_show, self.contains))
        # A pattern in ASCII can still stand for any character, unless it only lists words.
        if self.pattern and re.fullmatch(r"(?:[\w |:=,'\"/@#-]|\\\W)+", self.pattern):
            return decoded.would_show(self.pattern)
        return decoded.trust == "all"

    def _check(self, text: str) -> Judgment:
        subject = quote(self.path)
        if self.contains:
            return check_contains(subject, text, self.contains, self.ignore_case, self.negate)
        if self._compiled:
            return check_pattern(subject, text, self._compiled, self.deadline, self.negate)
        return check_equals(subject, text.strip(), (self.equals or "").strip(), self.ignore_case)


class _ProcessJudge(Judge):
    scored = False
    needed_fields = ("workspace",)

    def __init__(self, keep_env: list[str] | None, name: str | None, timeout: float) -> None:
        self._timeout = float(timeout)
        # The command's own deadline comes first, so that the error can show what it had printed.
        super().__init__(name=name, timeout=self._timeout + 10)
        self.keep_env = texts("keep_env", keep_env) if keep_env else []

    def settings(self) -> Json:
        return {**super().settings(), "keep_env": self.keep_env}

    async def _run(self, words: list[str], root: Path, **options: Any) -> process.Finished:
        return await process.run(
            words, root, timeout=self._timeout, keep_env=self.keep_env, **options
        )

    def _judge(
        self, words: list[str], outcome: process.Finished, fault: str | None = None
    ) -> Judgment:
        """`fault` is what fails the command even if it exited with 0."""
        line = redact(shlex.join(words))

        def report(remark: str = "", limit: int = 4000) -> str:
            return f"`{line}` {outcome.ending}{remark}.\n{outcome.excerpt(limit)}".strip()

        if outcome.code is None:
            raise Failure("timeout", report(f" after {self._timeout:g} s. Raise `timeout`"))
        if projects.lacks_program(outcome.code, outcome.output):
            raise Failure("not_installed", report(": a program that it needs is not installed"))
        if outcome.code != 0:
            passed, reasoning = False, report()
        elif fault:
            passed, reasoning = False, report(f", but {fault}")
        else:
            passed, reasoning = True, report(limit=600)
        facts = {"command": line, "exit_code": outcome.code}
        return ruling(passed, reasoning).model_copy(update={"metadata": facts})


class Command(_ProcessJudge):
    """Passes when a command, run without a shell in the case's workspace, exits with 0.

    Its standard input is the case's output, the whole case as JSON, or nothing. Environment
    variables that look secret are withheld, except those named in `keep_env`.

    >>> Command("ruff check .", name="lint")
    """

    @checked
    def __init__(
        self,
        command: str | list[str],
        *,
        stdin: Literal["output", "case", "none"] = "output",
        keep_env: list[str] | None = None,
        name: str | None = None,
        timeout: Positive = 300.0,
    ) -> None:
        super().__init__(keep_env, name, timeout)
        self.command = process.read_command(command)
        self.stdin = stdin

    def settings(self) -> Json:
        return {**super().settings(), "command": self.command}

    @built_in
    async def assess(self, case: Case) -> Judgment:
        stdin = case.output if self.stdin == "output" else ""
        if self.stdin == "case":
            stdin = case.model_dump_json(exclude={"label"})
        root = await in_thread(_workspace, case)
        return self._judge(self.command, await self._run(self.command, root, stdin=stdin))


class _ProjectJudge(_ProcessJudge):
    _goal: ClassVar[projects.Goal]
    tool: str | None

    @built_in
    async def assess(self, case: Case) -> Judgment:
        root = await in_thread(_workspace, case)
        tool = self.tool or await in_thread(projects.detect, root, self._goal)
        if part := await in_thread(projects.missing_part, root, tool, self._goal):
            return ruling(False, f"The workspace has no {part}.")
        words = await in_thread(projects.command_for, tool, self._goal, root)
        environment = await in_thread(projects.environment_for, self._goal, root)
        summary = Summary(tool, testing=self._goal == "test")
        has_reports = (tool, self._goal) == ("gradle", "test")
        before = await in_thread(projects.gradle_reports, root) if has_reports else set()
        outcome = await self._run(words, root, set_env=environment, watch=summary.read)
        if has_reports:
            await in_thread(summary.read_reports, projects.new_gradle_reports(root, before))
        return self._judge(words, outcome, summary.fault())


class Build(_ProjectJudge):
    """Passes when the project in the case's workspace builds. `tool` is detected if not given."""

    _goal = "build"

    @checked
    def __init__(
        self,
        tool: BuildTool | None = None,
        *,
        keep_env: list[str] | None = None,
        name: str | None = None,
        timeout: Positive = 600.0,
    ) -> None:
        super().__init__(keep_env, name, timeout)
        self.tool = tool


class Tests(_ProjectJudge):
    """Passes when the workspace's tests run and pass. `tool` is detected if not given."""

    __test__ = False  # or pytest would collect this class wherever it is imported
    _goal = "test"

    @checked
    def __init__(
        self,
        tool: TestTool | None = None,
        *,
        keep_env: list[str] | None = None,
        name: str | None = None,
        timeout: Positive = 600.0,
    ) -> None:
        super().__init__(keep_env, name, timeout)
        self.tool = tool
