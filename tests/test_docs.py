"""The manual's examples run and print what it shows, and its links lead somewhere.

A page runs from top to bottom in an empty folder. docs/architecture.md has the conventions.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

BLOCK = re.compile(
    r"(?:(?P<not_run><!-- not run -->\n)|\bas\s`(?P<file>[\w.-]+\.\w+)`:\n\n)?"
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.S | re.M,
)


class Block(NamedTuple):
    line: int
    language: str
    code: str
    file: str | None
    shown: str | None

    @property
    def padded(self):
        """The code on the lines that it has in its page, for tracebacks."""
        return "\n" * (self.line - 1) + self.code

    @property
    def commands(self):
        """The lines of a shell block that needs no other program and no model."""
        lines = self.code.replace("\\\n", "").splitlines()
        keyless = all(line.startswith("jurygraph ") and "--model" not in line for line in lines)
        return lines if self.language == "sh" and keyless else []


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(
            text.count("\n", 0, found.start("code")) + 1,
            *found.group("language", "code", "file", "shown"),
        )
        for found in BLOCK.finditer(text)
        if not found["not_run"]
    ]


def examples(page):
    return [block.padded for block in blocks(page) if block.language == "python"]


def has_something_to_run(page):
    return any(block.language == "python" or block.commands for block in blocks(page))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_commands(block, cli):
    printed = ""
    for command in block.commands:
        code, out, err = cli(*shlex.split(command, comments=True)[1:])
        promised = re.search(r"# exits with (\d)", command)
        assert code == (int(promised[1]) if promised else 0), f"{command}\n{out}{err}"
        printed += out
    return printed


def outputs(page, cli, capsys):
    """Runs the page, and yields each block whose output it has to show, with that output."""
    names = {"__name__": "__main__"}
    for block in blocks(page):
        if block.file:
            Path(block.file).write_text(block.code, "utf-8")
        elif block.language == "python":
            exec(compile(block.padded, str(page), "exec"), names)
            for test in re.findall(r"^def (test_\w+)\(\)", block.code, re.M):
                names[test]()
            yield block, capsys.readouterr().out
        elif block.commands:
            printed = run_commands(block, cli)
            if block.shown is not None:
                yield block, printed


def trimmed(text):
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")


@pytest.mark.parametrize("page", list(filter(has_something_to_run, PAGES)), ids=name_of)
def test_the_examples_run_and_print_what_the_page_shows(page, cli, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    for block, printed in outputs(page, cli, capsys):
        assert trimmed(printed) == trimmed(block.shown or ""), f"{name_of(page)}:{block.line}"


def without_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", without_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_a_file_and_its_heading(page):
    prose = re.sub(r"`[^`\n]*`", "", without_blocks(page))
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []
