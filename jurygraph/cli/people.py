"""Putting a human judge's questions to the person at the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jurygraph.cli.common import read_line, say
from jurygraph.core.case import Case, implied_in, read_label
from jurygraph.core.images import Image
from jurygraph.core.question import Question
from jurygraph.core.transcripts import entries
from jurygraph.reports.text import one_line, vote_tree

_KEYS = {"p": "pass", "f": "fail", "a": "abstain", "s": "skip", "q": "quit"}


def interview(questions: Sequence[Question]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each answer with its question's id, as soon as it is given."""
    for number, question in enumerate(questions, 1):
        case = question.case
        title = f" on case {one_line(case.id)}" if case and case.id else ""
        say(f"\n[{number}/{len(questions)}] {question.judge}{title}", style="bold")
        with TemporaryDirectory(prefix="jurygraph-") as folder:
            for heading, text in _parts_of(case, Path(folder)) if case else ():
                say(f"{heading}:", style="dim")
                say("  " + text.replace("\n", "\n  "))
            for vote in question.votes:
                say(vote_tree(vote))
            choice = _choose(question.text)
        if choice == "quit":
            return
        if choice != "skip":
            why = read_line("Why? (optional) ")
            yield question.id, {"status": choice, "reasoning": why or ""}
            if why is None:
                return


def _parts_of(case: Case, folder: Path) -> Iterator[tuple[str, str]]:
    """Headings and texts. Only a heading starts at the margin, so no text can pass for one."""
    for entry in entries(case.messages or (), case.images):
        yield entry.title, entry.text
    repeated = set(implied_in(vars(case))) - {"output"}
    for field in ("input", "context", "reference", "workspace", "output"):
        if field not in repeated and (value := getattr(case, field)) is not None:
            yield field, str(value)
    for number, image in enumerate(case.images, 1):
        yield f"picture {number}", _place_to_see(image, folder)


def _place_to_see(image: Image, folder: Path) -> str:
    """A terminal shows no picture, so it gets a link to one."""
    if image.data is None:
        return image.url
    file = folder / f"{image.key[-12:]}.{str(image.mime_type).removeprefix('image/')}"
    file.write_bytes(image.data)
    return file.as_uri()


def _choose(question: str) -> str:
    say(question)
    while (typed := read_line("[p]ass, [f]ail, [a]bstain, [s]kip or [q]uit: ")) is not None:
        word = typed.casefold()
        if choice := word if word in _KEYS.values() else _KEYS.get(word) or read_label(word):
            return choice
        say(f"{typed!r} is not one of those.")
    return "quit"
