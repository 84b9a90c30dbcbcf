"""Putting a human judge's questions to the person at the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from jurygraph.cli.common import read_line, say
from jurygraph.core.case import read_label
from jurygraph.core.question import Question
from jurygraph.reports.text import one_line, vote_tree

_KEYS = {"p": "pass", "f": "fail", "a": "abstain", "s": "skip", "q": "quit"}


def interview(questions: Sequence[Question]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each answer with its question's id, as soon as it is given."""
    for number, question in enumerate(questions, 1):
        case = question.case
        title = f" on case {one_line(case.id)}" if case and case.id else ""
        say(f"\n[{number}/{len(questions)}] {question.judge}{title}", style="bold")
        for field in ("input", "context", "reference", "workspace", "output"):
            if (value := getattr(case, field, None)) is not None:
                say(f"{field}:", style="dim")
                say("  " + str(value).replace("\n", "\n  "))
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


def _choose(question: str) -> str:
    say(question)
    while (typed := read_line("[p]ass, [f]ail, [a]bstain, [s]kip or [q]uit: ")) is not None:
        word = typed.casefold()
        if choice := word if word in _KEYS.values() else _KEYS.get(word) or read_label(word):
            return choice
        say(f"{typed!r} is not one of those.")
    return "quit"
