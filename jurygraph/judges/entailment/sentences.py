"""English text as sentences, each with the headings that it stands under."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

CITATION = r"(?:\[\^?\d{1,2}(?:, ?\d{1,2}){0,5}\]){1,5}"

# Two sentences taken for one do no harm. One cut in two may give two true halves.
_END = regex.compile(
    rf"""(?<=[.!?]["'\p{{Pf}})\]]{{0,3}}|[.!]\ ?{CITATION})
    (?<!\b(?:\p{{L}}|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|Inc|Ltd|Co|approx|incl|excl
        |Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\.)
    \ (?![\p{{Ll}}\[(])(?!(?<=\bNo\.\ )\d)""",
    regex.VERBOSE,
)
_WRAPPED = regex.compile(r"(?<=[\w,])[^\S\n]{0,4}\n(?=[^\S\n]{0,16}\p{Ll}(?![\w-]{0,40}:))")
_MARKER = regex.compile(
    r"(?:(?P<hashes>#{1,6})|(?P<bullet>[*•]|[-+](?! [\d.,]+ ?%))|(?P<number>\d{1,3})[.)]) "
)
_BOLD = regex.compile(r"(?<![\w*])\*\*(?! )([^*]+)\*\*(?!\w)")
_STARS = regex.compile(r"[★⭐][★⭐☆\ufe0f]*")
_TICKS = str.maketrans(dict.fromkeys("✅✓✔☑", " yes ") | dict.fromkeys("❌✗✘❎☒🚫", " no "))
_WORD = regex.compile(r"\w+")
_PRONOUNS = {"he", "she", "it", "they", "his", "her", "its", "their", "him", "them", "both"}
_POINTERS = {"this", "that", "these", "those"}

# A line ends the headings of its own rank and of later ones. 1 to 6 are those of `#`.
_TITLE, _LEAD_IN, _ITEM = 8, 10, 12
_LONGEST_HEADING, _DEEPEST_INDENT = 400, 24


class Sentence(NamedTuple):
    heading: str
    """All those above it, each with a colon, and a space after the last."""
    text: str


class _Line(NamedTuple):
    text: str
    rank: int | None
    """None for ordinary text."""
    is_indented: bool
    opens_block: bool


def sentences_of(text: str) -> Iterator[Sentence]:
    """A heading with nothing under it is a sentence too."""
    lines = _with_titles(list(_lines(text)))
    above: list[tuple[int, str]] = []
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        above = [(rank, each) for rank, each in above if not _ends(rank, line)]
        heading = "".join(f"{each.rstrip(':')}: " for _, each in above)
        parts = [part for part in _END.split(line.text) if _WORD.search(part)]
        rank = _rank_as_heading(line, following)
        if rank is not None:
            # Of a paragraph that leads into a list, only the end is its heading.
            start = -2 if refers_back(parts[-1]) else -1
            parts, own = (parts[:start], parts[start:]) if rank == _LEAD_IN else ([], parts)
            title = " ".join(own)
            above.append((rank, title[-_LONGEST_HEADING:]))
            if len(title) > _LONGEST_HEADING:
                parts += own
        yield from (Sentence(heading, part) for part in parts)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def refers_back(sentence: str, *, within: int = 3) -> bool:
    """Whether a pronoun among its first words stands for something that was named earlier."""
    words = words_of(sentence[: 30 * within])
    return not (_PRONOUNS.isdisjoint(words[:within]) and _POINTERS.isdisjoint(words[:1]))


def _lines(text: str) -> Iterator[_Line]:
    """Those with a letter or digit, without their markup. Ticks and stars are put in words."""
    text = _STARS.sub(lambda run: f" {sum(map(run[0].count, '★⭐'))} stars ", text)
    written = _WRAPPED.sub(" ", text).translate(_TICKS).expandtabs().splitlines()
    markers = [_MARKER.match(line.lstrip()) for line in written]
    numbers = {int(marker["number"]) for marker in markers if marker and marker["number"]}
    opens_block = True
    for line, marker in zip(written, markers, strict=True):
        indent = min(len(line) - len(line.lstrip()), _DEEPEST_INDENT)
        line, rank = line.strip(), None
        if marker and marker["hashes"]:
            rank = len(marker["hashes"])
        elif marker and marker["bullet"]:
            rank = _ITEM + 2 * indent + 1  # under a numbered item, even if not indented
        elif marker and numbers & {int(marker["number"]) - 1, int(marker["number"]) + 1}:
            rank = _ITEM + 2 * indent  # alone, "40." may be the answer
        if marker and rank:
            line = line[marker.end() :]
        elif _BOLD.fullmatch(line.rstrip(":")) and not line.endswith((".**", "!**")):
            rank = _TITLE
        elif line.rstrip("*").endswith(":"):
            rank = _LEAD_IN + 2 * indent
        if has_words := _WORD.search(line) is not None:
            yield _Line(" ".join(_BOLD.sub(r"\1", line).split()), rank, indent > 1, opens_block)
        opens_block = not has_words


def _with_titles(lines: list[_Line]) -> list[_Line]:
    """Ranks that only a line's neighbours show."""
    for at in range(len(lines) - 1):
        line, following = lines[at : at + 2]
        is_short = len(line.text) < 50 and line.text[-1].isalnum()
        stands_apart = line.opens_block or (not line.is_indented and _is_body(lines[at - 1]))
        if line.rank is None and is_short and stands_apart and _is_body(following):
            lines[at] = line._replace(rank=_TITLE)
        elif line.text.endswith(":"):  # what it announces may follow a blank line, or a title
            lines[at + 1] = following._replace(opens_block=False)
            if line.rank == _LEAD_IN and following.rank in (_TITLE, _LEAD_IN):
                lines[at] = line._replace(rank=following.rank - 1)
    return lines


def _is_body(line: _Line) -> bool:
    return line.text.endswith(".") or ((line.rank or 0) >= _ITEM and line.text[-1] != ":")


def _ends(rank: int, line: _Line) -> bool:
    if line.rank is not None:
        return line.rank <= rank
    return line.opens_block and not line.is_indented and rank > _TITLE


def _rank_as_heading(line: _Line, following: _Line | None) -> int | None:
    if line.rank is None or following is None:
        return None
    if line.rank >= _ITEM and following.rank is None and not line.text.endswith(":"):
        return line.rank if following.is_indented else None
    return None if _ends(line.rank, following) else line.rank
