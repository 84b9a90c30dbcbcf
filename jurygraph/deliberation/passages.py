"""Finding a passage in a text, as a reader would: by its words, however they are laid out."""

import re
from functools import cached_property
from itertools import islice

import regex

from jurygraph.judges.text.lengths import UNSPACED
from jurygraph.judges.text.matching import canonical

# Spacing, quotation marks, emphasis and sentence punctuation are no tokens. Signs and other
# symbols are, and a match never begins or ends inside a word or a number: 7% is not in 17%.
_TOKEN = regex.compile(
    r"(?V1)(?:(?<!\w)[-+]?\.?)?\d+(?:[.:]\d+|,\d{3}\b)*"
    rf"|{UNSPACED}|[\w--\d--{UNSPACED}]+(?:'\p{{L}}+)*"
    r"|[^\s\p{Quotation_Mark}\p{Cf}`*#|\\.,:;•、。\uff0c]"
)
_ALIKE = str.maketrans({"\u2019": "'"} | dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"))
_LAYOUT = re.compile(
    r"(?m)^(?:\d+: )?[ \t]*(?:(?://+|>|--?) )?"  # a line's number, and its bullet or comment mark
    r"|</?\w{1,10}>|\[(?=[^\[\]]{1,200}\]\()|\]\([^()\s]{0,500}\)|\b_|_\b|(?<=-)-|(?<=\w)-\n"
)
_ELLIPSIS = re.compile(r"[\[(]?(?:…|\.{3,}|\. \. \.)[\])]?")
_LONGEST_GAP = 600
# What an excerpt may not leave out, as it would turn the meaning.
_BEFORE = re.compile(r"(?i)(?:(?:\b(?:no|not|never)|\w+n't)\s+)?(?:\w+[-,])*\Z")
_AFTER = re.compile(r"(?:-\w+|,\d+)*")


def tokens_of(text: str) -> list[str]:
    return [token.casefold() for token in _TOKEN.findall(_plain(text))]


class Searchable:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _versions(self) -> dict[str, str]:
        """The text with and without its layout, each with its tokens."""
        plain = _plain(self._text)
        return {each: _spaced(each) for each in dict.fromkeys([plain, _LAYOUT.sub("", plain)])}

    def find(self, passage: str) -> str | None:
        """The text's own words for the passage, with all that an ellipsis leaves out."""
        passage = re.sub(r"\[(\w)\](?=\w)", r"\1", passage).strip().rstrip("!?")
        parts = [spaced for part in _ELLIPSIS.split(passage) if (spaced := _spaced(part)).strip()]
        for text, spaced in self._versions.items() if parts else ():
            if span := _span_of(parts, spaced):
                first, end = (spaced.count(" ", 0, at) for at in span)
                tokens = list(islice(_TOKEN.finditer(text), first, end))
                start, stop = tokens[0].start(), tokens[-1].end()
                before = _BEFORE.findall(text[max(start - 40, 0) : start])[0]
                after = _AFTER.findall(text[stop : stop + 40])[0]
                return " ".join(f"{before}{text[start:stop]}{after}".split())
        return None


def _span_of(parts: list[str], spaced: str) -> tuple[int, int] | None:
    """From the space before the first part to the one after the last, if they are in order."""
    start = -1
    while (start := spaced.find(parts[0], start + 1)) >= 0:
        end = start + len(parts[0]) - 1
        for part in parts[1:]:
            if (at := spaced.find(part, end, end + _LONGEST_GAP + len(part))) < 0:
                break
            end = at + len(part) - 1
        else:
            return start, end
    return None


def _spaced(text: str) -> str:
    """Each token between spaces, so that a search finds whole ones."""
    return " ".join(["", *tokens_of(text), ""])


def _plain(text: str) -> str:
    """Without JSON's escapes, which a tool's result may have."""
    text = re.sub(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda hit: chr(int(hit[1], 16)), text)
    return re.sub(r"\\[nrt]", " ", canonical(text).translate(_ALIKE))
