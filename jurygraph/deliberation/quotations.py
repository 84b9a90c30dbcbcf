"""Whether the words that a juror quotes are really in what it was shown. Pure functions."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jurygraph.core.redact import redact
from jurygraph.deliberation.passages import Searchable, tokens_of
from jurygraph.deliberation.record import Frame, Juror, Lookup, Quote
from jurygraph.judges.text.lengths import measure

_IN_MARKS = re.compile(
    r'(?<!\w)"([^"]+)"(?!\w)|[“„]([^“”„]+)[”“]|«([^«»]+)»|「([^「」]+)」'
    r"|(?<!\w)['\u2018](?!\d\ds)((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w))+)['\u2019](?!\w)"
    r"|(?i:checked quot\w+[^:]{0,10}from) [^:]{1,80}: (.+)"  # which is how we show a real one
)
_FEWEST_WORDS_IN_MARKS = 4
"""Fewer are as often a name or irony as a quotation."""
# 'Nothing says "…"', 'it should say "…"' and 'the "…" plan' claim no source for the words.
_NO_CLAIM = re.compile(
    r"(?i)(?:\b(?:no|not|never|nothing|nowhere|without|should|would|could|might|will|if|like"
    r"|such as|run|try)\b|n't\b)(?:\s+[^\s.,:;]+){0,4}\s*\Z|\b(?:the|an?|this)\s+\Z"
)
_PLACE = r"evidence_\d+|lines? \d+(?:-\d+)?|[\w/.-]{1,200}\.\w+(?::\d+)?"
_HIT = re.compile(r"(?m)^(?!No line )(.+?):\d+: (.*)")
_DENIAL = re.compile(r"(?i)\W*(?:no|not|nothing|0)\b")


class Source(NamedTuple):
    name: str
    text: Searchable
    asked: frozenset[str] = frozenset()
    """The tokens of a tool's arguments, which its result may merely repeat."""
    is_denial: bool = False

    def echoes(self, words: str) -> bool:
        tokens = set(tokens_of(words))
        return bool(tokens & self.asked) and len(tokens - self.asked) < 2


def sources_of(frame: Frame, juror: Juror) -> list[Source]:
    """The juror's evidence and tool results."""
    names = (*frame.shared_evidence, *juror.evidence)
    return [
        *(Source(name, Searchable(frame.evidence[name])) for name in names),
        *(source for lookup in juror.lookups for source in _sources_in(lookup)),
    ]


def relayed_in(checked: Iterable[Quote]) -> list[Source]:
    """Checked quotations, which those who are shown them may quote in turn."""
    return [Source(quote.source or "", Searchable(quote.text)) for quote in checked]


def _sources_in(lookup: Lookup) -> Iterator[Source]:
    if lookup.ok and lookup.tool == "read_file" and re.match(r"\d+: ", lookup.result):
        yield Source(str(lookup.arguments.get("path", lookup.tool)), Searchable(lookup.result))
    if lookup.ok and lookup.tool == "search_files":
        yield from (Source(path, Searchable(line)) for path, line in _HIT.findall(lookup.result))
    asked = frozenset(tokens_of(json.dumps(lookup.arguments, ensure_ascii=False)))
    is_denial = not lookup.ok or bool(_DENIAL.match(lookup.result))
    yield Source(lookup.tool, Searchable(lookup.result), asked, is_denial)


def check_quotes(
    listed: Sequence[Quote], prose: Iterable[str], sources: Sequence[Source], other_words: str
) -> list[Quote]:
    """Each passage that a juror listed, or put between quotation marks, with its source.

    To repeat `other_words`, such as the question or an argument, is no quotation of evidence.
    """
    passages = [(quote.text, True) for quote in listed]
    for text in prose:
        for hit in _IN_MARKS.finditer(text):
            passage, before = hit[hit.lastindex or 0], text[max(hit.start() - 60, 0) : hit.start()]
            if measure(passage, "words")[0] >= _FEWEST_WORDS_IN_MARKS:
                passages.append((passage, not _NO_CLAIM.search(before)))

    quotes: dict[tuple[str, ...], Quote] = {}
    others = Searchable(other_words)
    for passage, is_claimed in passages:
        quote = _look_up(passage, sources)
        if quote and (quote.source is not None or (is_claimed and not others.find(passage))):
            shown = Quote(text=redact(quote.text), source=quote.source)
            quotes.setdefault(tuple(tokens_of(quote.text)), shown)
    return list(quotes.values())


def _look_up(passage: str, sources: Sequence[Source]) -> Quote | None:
    """None if there is no telling, as a tool may have found the very words that it was asked."""
    is_in_doubt = not re.search(r"\w", passage)
    for reading in _readings(passage, sources):
        for source in sources:
            if words := source.text.find(reading):
                if not source.echoes(words):
                    return Quote(text=words, source=source.name)
                is_in_doubt |= not source.is_denial
    return None if is_in_doubt else Quote(text=passage)


def _readings(passage: str, sources: Sequence[Source]) -> list[str]:
    """The passage without the name of its source, which models like to add, and then as it is."""
    place = "|".join([*{re.escape(source.name) for source in sources}, _PLACE])
    places = rf"(?:(?:{place})[ ,:]*){{1,2}}"
    label = rf"(?i)^(?:\[{places}\]|{places}:)\s+|\s+(?:[(\[]{places}[)\]]|[-\u2014] {places})\.?$"
    return list(dict.fromkeys([re.sub(label, "", passage), passage]))


def holds(texts: Iterable[str | None], passage: str) -> bool:
    return any(Searchable(text).find(passage) for text in texts if text)
