"""Whether the words that a juror quotes are really in what it was shown. Pure functions."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from jurygraph.core.redact import redact
from jurygraph.deliberation.record import Frame, Juror, Quote
from jurygraph.judges.text.lengths import UNSPACED, measure
from jurygraph.judges.text.matching import canonical

# Spacing, case, quotation marks, emphasis and sentence punctuation don't count. Signs and other
# symbols do, and a match never begins or ends inside a word or a number: 7% is not in 17%.
_TOKEN = regex.compile(
    r"(?V1)(?:(?<!\w)[-+]?\.?)?\d+(?:[.,:]\d+)*"
    rf"|{UNSPACED}|[\w--\d--{UNSPACED}]+(?:'\p{{L}}+)*"
    r"|[^\s\p{Quotation_Mark}\p{Cf}`*#|\\.,:;、。\uff0c]"
)
_ALIKE = str.maketrans({"\u2019": "'"} | dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"))
_IN_MARKS = re.compile(
    r'"([^"]+)"|[“„]([^“”]+)[”“]|«([^»]+)»|「([^」]+)」'
    r"|(?<!\w)['\u2018]((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w))+)['\u2019](?!\w)"
)
_ELLIPSIS = re.compile(r"\[?(?:…|\.{3,})\]?")
_NUMBERED_LINE = re.compile(r"(?m)^(?:\S+?:)?\d+: (.*)")
_LINE_MARK = re.compile(r"(?m)^[ \t]*(?://+|>|--?) ")
_FEWEST_WORDS_IN_MARKS = 4
"""Fewer are as often a name or irony as a quotation."""
_FEWEST_TO_BE_NEWS = 3


class Source(NamedTuple):
    name: str
    text: str
    echoes: str = ""
    """The juror's own words, which the text may merely repeat."""


class Material:
    """Some texts, to look for passages in."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list(sources)

    @cached_property
    def _spelled(self) -> list[Source]:
        return [
            Source(name, _tokens(version), _tokens(echoes))
            for name, text, echoes in self._sources
            for version in {text, _LINE_MARK.sub("", text)}
        ]

    def source_of(self, passage: str) -> str | None:
        wanted = _tokens(passage)
        found = (each for each in self._spelled if wanted in each.text)
        return next((each.name for each in found if wanted not in each.echoes), None)

    def holds(self, passage: str) -> bool:
        return self.source_of(passage) is not None


def material_of(frame: Frame, juror: Juror, relayed: Sequence[Quote] = ()) -> Material:
    """The juror's evidence and tool results, and the checked quotations that others showed it."""

    def sources() -> Iterator[Source]:
        for name in (*frame.shared_evidence, *juror.evidence):
            yield Source(name, frame.evidence[name])
        for lookup in juror.lookups:
            arguments = json.dumps(lookup.arguments, ensure_ascii=False)
            name = f"{lookup.tool} {arguments:.200}"
            # A numbered line is a file's. Elsewhere a tool may say "Nothing found for …".
            yield Source(name, "\n".join(_NUMBERED_LINE.findall(lookup.result)))
            yield Source(name, lookup.result, echoes=arguments)
        yield from (Source(quote.source, quote.text) for quote in relayed if quote.source)

    return Material(sources())


def material_from(texts: Iterable[str | None]) -> Material:
    return Material(Source("", text) for text in texts if text)


def check_quotes(
    listed: Sequence[Quote], prose: Iterable[str], material: Material, other_words: Material
) -> list[Quote]:
    """Each passage that a juror listed, or put between quotation marks, with its source.

    To repeat `other_words`, such as the question or an argument, is no quotation of evidence.
    """
    marked = (hit[hit.lastindex or 0] for text in prose for hit in _IN_MARKS.finditer(text))
    passages = [quote.text for quote in listed]
    passages += [each for each in marked if measure(each, "words")[0] >= _FEWEST_WORDS_IN_MARKS]
    quotes: dict[str, Quote] = {}
    for passage in passages:
        for part in _ELLIPSIS.split(passage):
            text = part.strip().rstrip("!?").strip()
            if not re.search(r"\w", text):
                continue
            source = material.source_of(text)
            if source is not None or not other_words.holds(text):
                quotes.setdefault(_tokens(text), Quote(text=text, source=source))
    return list(quotes.values())


def first_new(quotes: Iterable[Quote], grounds: Material, known: Sequence[Material]) -> str | None:
    """A checked quotation among a juror's `grounds` that none of its own material holds."""
    for quote in quotes:
        is_enough = len(_tokens(quote.text).split()) >= _FEWEST_TO_BE_NEWS
        if quote.source is not None and is_enough and grounds.holds(quote.text):
            spellings = (quote.text, redact(quote.text))  # as a tool's result is recorded
            if not any(material.holds(each) for material in known for each in spellings):
                return quote.text
    return None


def _tokens(text: str) -> str:
    """Each between spaces, so that `in` finds whole ones."""
    text = re.sub(r"\\[nrt]", " ", canonical(text, ignore_case=True).translate(_ALIKE))
    return " ".join(["", *_TOKEN.findall(text), ""])
