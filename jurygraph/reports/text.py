"""Plain-text forms of values, safe to print."""

import re

from jurygraph.core.judgment import Judgment, Usage, Verdict

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost == 0 or cost >= 1 else f"${max(cost, 0.0001):.4f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def usage_line(usage: Usage) -> str:
    calls, tokens = count(usage.calls, "model call"), count(usage.total_tokens, "token")
    return f"{calls}, {tokens}, cost {money(usage.cost)}"


def vote_tree(judgment: Judgment) -> str:
    """A judgment and every vote under it, one a line, with the reasons."""
    return "\n".join(_lines(judgment))


def _lines(vote: Judgment) -> list[str]:
    notes = [] if vote.score is None else [f"score {vote.score:.2f}"]
    why, branches = vote.reasoning, []
    if isinstance(vote, Verdict):
        notes += ["degraded"] * vote.degraded
        branches = [_lines(member) for member in vote.individual]
        branches += [[f"{one_line(seat)}: skipped"] for seat in vote.skipped]
        why = f"decided by {vote.decided_by}" if vote.decided_by else why
    if vote.error and not any(member.error for member in getattr(vote, "individual", ())):
        why = f"{vote.error.kind}: {vote.error.message}"
    head = f"{one_line(vote.judge)}: {vote.status}" + (f" ({', '.join(notes)})" if notes else "")
    lines = [f"{head} - {both_ends(why, 1000)}" if why.strip() else head]
    for number, (first, *rest) in enumerate(branches, 1):
        fork, bar = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        lines += [fork + first, *(bar + line for line in rest)]
    return lines
