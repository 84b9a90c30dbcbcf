"""Telling what kind of project a folder holds, and how to build and test it."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jurygraph.core.errors import Failure
from jurygraph.judges.workspace import windows
from jurygraph.judges.workspace.paths import Refused, read_text

Goal = Literal["build", "test"]

_MARKERS = {
    "python": (
        *("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py"),
        *("test_*.py", "*_test.py", "test*/**/test_*.py", "test*/**/*_test.py"),
    ),
    "npm": ("package.json",),
    "maven": ("pom.xml",),
    "gradle": ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    "cargo": ("Cargo.toml",),
}
_NOT_SOURCE = r"[/\\](\.|(venv|node_modules|site-packages)[/\\])"


def detect(root: Path, goal: Goal) -> str:
    """The one tool that the folder calls for. To pick among several could hide a failure."""

    def has(*globs: str) -> bool:
        return any(file.is_file() for glob in globs for file in root.glob(glob))

    found = [tool for tool, markers in _MARKERS.items() if has(*markers)]
    # A Makefile often only wraps the real tool, and a package.json may only hold a linter.
    fallbacks = ["make"] if has("Makefile", "makefile", "GNUmakefile") else []
    if "npm" in found and not _has_script(root, goal):
        found.remove("npm")
        fallbacks.append("npm")
    found = found or fallbacks[:1]
    if not found and has("*.py"):
        found = ["python"]
    if goal == "test":
        found = ["pytest" if tool == "python" else tool for tool in found]
    if not found:
        raise Failure(
            "unknown_project",
            f"Found no Python, npm, Maven, Gradle, Cargo or make project in {root}. "
            "Give the folder that holds its build file, or use a Command judge.",
        )
    if len(found) > 1:
        raise Failure(
            "unknown_project",
            f"The workspace could use {' or '.join(found)}. Set `tool`, with a judge for each.",
        )
    return found[0]


def missing_part(root: Path, tool: str, goal: Goal) -> str | None:
    """What the folder lacks for this tool, which might else find a project in a folder above."""
    if tool == "python":  # compileall succeeds when it has nothing to compile
        files = (f"/{file.relative_to(root)}" for file in root.rglob("*.py"))
        return "Python file" if all(re.search(_NOT_SOURCE, file) for file in files) else None
    if (tool, goal) == ("npm", "test") and _only_talks(root):
        return "test script that runs anything"
    markers = _MARKERS.get(tool)
    if markers and not any(any(root.glob(marker)) for marker in markers):
        return markers[0]
    return None


def _has_script(root: Path, goal: Goal) -> bool:
    try:
        package = json.loads(read_text(root, "package.json").text)
        return "no test specified" not in package["scripts"][goal]
    except (KeyError, TypeError, Refused):
        return False
    except ValueError:
        return True  # npm will say what is wrong with the file


def _only_talks(root: Path) -> bool:
    """Whether npm's test script is a placeholder, and so are those that run around it."""
    try:
        scripts = json.loads(read_text(root, "package.json").text)["scripts"]
        lines = [scripts["test"], *(scripts.get(name, "") for name in ("pretest", "posttest"))]
        steps = [step.strip() for line in lines for step in re.split("&&|;", line)]
    except (KeyError, TypeError, ValueError, Refused):
        return False
    return all(re.fullmatch(r"|true|:|exit(?: 0)?|echo\b[^|&`$]*", step) for step in steps)


def command_for(tool: str, goal: Goal, root: Path) -> list[str]:
    """The command line, with the project's own wrapper or virtual environment if it has one."""

    def own(*paths: str, otherwise: str) -> str:
        return next((str(root / p) for p in paths if os.access(root / p, os.X_OK)), otherwise)

    if windows.IS_WINDOWS:
        in_venv, gradlew, mvnw = "Scripts/python.exe", "gradlew.bat", "mvnw.cmd"
    else:
        in_venv, gradlew, mvnw = "bin/python", "gradlew", "mvnw"
    python = own(f".venv/{in_venv}", f"venv/{in_venv}", otherwise=sys.executable)
    # A Gradle daemon would outlive the deadline.
    gradle = [own(gradlew, otherwise="gradle"), "--no-daemon", "--console=plain"]
    testing = goal == "test"
    # A root that is also a package is built without its members. But in a member's own folder,
    # this flag would let its siblings' tests stand in for its own.
    members = ["--workspace"] if tool == "cargo" and _is_cargo_workspace(root) else []
    return {
        "python": [python, "-I", "-m", "compileall", "-q", "-f", "-x", _NOT_SOURCE, "."],
        # A project's own -qq would drop the count of passed tests.
        "pytest": [python, "-m", "pytest", "--verbosity=0", "--tb=short"],
        "npm": ["npm", "run", goal],
        "maven": [own(mvnw, otherwise="mvn"), "-B", "test" if testing else "compile"],
        "gradle": [*gradle, "test", "--rerun-tasks"] if testing else [*gradle, "assemble"],
        "cargo": ["cargo", goal, *members],
        "make": ["make", "test"] if testing else ["make"],
    }[tool]


def _is_cargo_workspace(root: Path) -> bool:
    try:
        return "workspace" in tomllib.loads(read_text(root, "Cargo.toml").text)
    except (Refused, ValueError):
        return True  # Cargo may well read it, and too wide a run hides no failure


def environment_for(goal: Goal, root: Path) -> dict[str, str]:
    """Go says "ok" of a package whose tests all skipped, unless it is asked to name each."""
    if goal == "test" and (any(root.glob("go.mod")) or any(root.glob("*/go.mod"))):
        return {"GOFLAGS": f"{os.environ.get('GOFLAGS', '')} -test.v=true".strip()}
    return {}


def gradle_reports(root: Path) -> set[tuple[Path, int]]:
    """The test reports and when each was written. Only they tell whether every test skipped."""
    found = root.glob("**/test-results/**/TEST-*.xml")
    return {(file, file.stat().st_mtime_ns) for file in found if file.is_file()}


def new_gradle_reports(root: Path, before: set[tuple[Path, int]]) -> Iterator[str]:
    """The start, where the totals are, of each report that was written since."""
    for file, _ in gradle_reports(root) - before:
        with file.open(encoding="utf-8", errors="replace") as report:
            yield report.read(4000)


def lacks_program(code: int | None, output: str) -> bool:
    """Whether a command failed because something that it starts is not installed."""
    missing = r"^make\S*: \*\*\* .* Error 127$|\A\S.*python[\d.]*(\.exe)?: No module named pytest$"
    return code == 127 or (code != 0 and bool(re.search(missing, output, re.MULTILINE)))
