"""Plain-text forms of values, safe to print."""

import io
import re
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.segment import Segment, Segments
from rich.tree import Tree

from jurygraph.core.judgment import Judgment, Usage, Verdict

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"(?P<link>(?:@[\w/-]+|#\d+)+)|[\\`*_\[\]<>#|~&$@]|^[-+=]|:(?=//)|(?<=www)\.")
_NUMBERED = re.compile(r"^(\d+)(?=[.)](?: |$))")


def visible(text: object) -> str:
    """The text with its control characters spelled out, so that none can drive a terminal."""
    return _CONTROL.sub(lambda hit: ascii(hit[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object, limit: int = 300) -> str:
    """The text on one line, with an ellipsis where it was shortened."""
    line = visible(" ".join(str(text)[: limit * 10].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def both_ends(text: str, limit: int = 300) -> str:
    """Like `one_line`, but it keeps the end too, which is where a command says what failed."""
    line = visible(re.sub(r"([=_-])\1{7,}", r"\1\1", " ".join(text.split())))  # shortens banners
    return line if len(line) <= limit else f"{line[: limit // 3]} … {line[3 - 2 * limit // 3 :]}"


def in_markdown(text: str) -> str:
    """The text on one line, such that no link, image, tag, heading or mention can come of it."""

    def escaped(found: re.Match[str]) -> str:
        # GitHub links @name and #1 after it has read the Markdown, unless they are code.
        return f"`{found[0]}`" if found["link"] else f"\\{found[0]}"

    return _NUMBERED.sub(r"\1\\", _MARKUP.sub(escaped, visible(" ".join(text.split()))))


def percent(share: float) -> str:
    """One failure in 100,000 must not read as 100.0%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost == 0 or cost >= 1 else f"${max(cost, 0.0001):.4f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def usage_line(usage: Usage) -> str:
    calls, tokens = count(usage.calls, "model call"), count(usage.total_tokens, "token")
    return f"{calls}, {tokens}, cost {money(usage.cost)}"


class Outline(Tree):
    """A tree of single lines, whose `str` is plain text with none of them wrapped or styled."""

    TREE_GUIDES = [("   ", "│  ", "├─ ", "└─ ")]  # noqa: RUF012  (rich declares it so)

    def __init__(self, line: str, branches: Iterable["Outline"] = ()) -> None:
        super().__init__(Segments([Segment(line)]))
        self.children = list(branches)

    def __str__(self) -> str:
        console = Console(
            file=io.StringIO(), width=sys.maxsize, force_terminal=False, legacy_windows=False
        )
        return "".join(segment.text for segment in console.render(self)).removesuffix("\n")


def vote_tree(judgment: Judgment) -> str:
    """A judgment and every vote under it, one a line, with the reasons."""
    return str(_outline(judgment))


def _outline(vote: Judgment) -> Outline:
    line = f"{one_line(vote.judge)}: {vote.status}" if vote.judge else vote.status
    notes, branches = [], []
    if vote.score is not None:
        notes.append(f"score {vote.score:.2f}")
    if isinstance(vote, Verdict):
        if vote.degraded:
            notes.append("degraded")
        branches += [_outline(member) for member in vote.individual]
        branches += [Outline(f"{one_line(seat)}: skipped") for seat in vote.skipped]
    if notes:
        line += f" ({', '.join(notes)})"
    if why := _why(vote).strip():
        line += f" - {both_ends(why, 1000)}"
    return Outline(line, branches)


def _why(vote: Judgment) -> str:
    members = vote.individual if isinstance(vote, Verdict) else []
    # An error that comes from the seats is told on their own lines.
    if vote.error and not any(member.error for member in members):
        return f"{vote.error.kind}: {vote.error.message}"
    if isinstance(vote, Verdict) and vote.decided_by:
        return f"decided by {vote.decided_by}"
    return vote.reasoning
