"""An output as the claims that the classifier is asked about.

Only set courtesies are left out. Whatever else can't be checked well is kept from passing.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from jurygraph.judges.entailment.sentences import refers_back, sentences_of, words_of

_MOST_WORDS = 80
_LONGEST_ANCHOR = 300
"""In characters."""

_COURTESY = regex.compile(
    r"""(?:
      (?:hi|hello|hey|dear|good\ (?:morning|afternoon|evening))(?:,?\ (?:there|(?-i:\p{Lu}\w+)))?
    | (?:thanks|thank\ you)(?:\ for\ (?:asking|your\ (?:question|message|patience)))?
    | (?:good|great)\ question | (?:i\ )?hope\ (?:this|that)\ helps | have\ a\ (?:nice|great)\ day
    | (?:i\Wm\ |i\ am\ )?sorry(?:\ (?:about|to\ hear)\ that)?
    | (?:(?:i\Wm\ )?sorry,\ (?:but\ )?)?i\ (?:don\Wt|do\ not)\ know
    | (?:is\ there\ )?anything\ else(?:\ (?:i\ can|can\ i)\ help(?:\ you)?\ with)?
    | (?:please\ )?let\ (?:me|us)\ know\ if\ you\ have\ any\ (?:other\ |more\ )?questions
    )[.,!?]*""",
    regex.VERBOSE | regex.IGNORECASE,
)
_YES_OR_NO = regex.compile(
    r"(?i)\W*(?:yes|yeah|yep|no|nope|sure|right|correct|true|false|absolutely|certainly|indeed"
    r"|of course|not (?:really|at all))(?! \w)\b"
)
_HEADING = regex.compile(r"#{1,6} .*|\*\*[^*]*\w\*\*|.*:\**")
_BULLET = regex.compile(r"^(?:[-*+•]|\d{1,3}[.)]|#{1,6}) ")
_CITATION = regex.compile(
    r"(?<!\b(?:is|are|was|were|be|returns|gives|equals|at|in|of|to))(?<=[\p{L}\d.!)%])"
    r"(?:(?<=[.!]) ?| )(?:\[\^?\d{1,2}\])+(?=[.!]?$)"
)
_FOREIGN_LETTER = regex.compile(r"[^\P{L}\p{Latin}]")


class Claim(NamedTuple):
    sentence: str
    """As the output has it."""
    texts: tuple[str, ...]
    """Each of these must follow from the context."""
    doubt: str = ""
    """Why it can't pass even so."""


def claims_of(output: str, question: str | None) -> Iterator[Claim]:
    """A sentence that leans on the question, or on the sentence before, is put behind that."""
    asked = " ".join((question or "").split())
    opening = f'The answer to "{asked}" is:' if 0 < len(asked) <= _LONGEST_ANCHOR else ""
    anchor = opening
    said = (each for each in sentences_of(output) if not _COURTESY.fullmatch(each))
    for sentence, text in _under_headings(said):
        words = len(words_of(text))
        is_bare = words < 3 or _YES_OR_NO.match(text) is not None
        if sentence.rstrip("\"'*)").endswith("?"):
            yield Claim(sentence, (), "is a question")
        elif words > _MOST_WORDS:
            yield Claim(sentence, (), f"has over {_MOST_WORDS} words")
        elif is_bare and not anchor:
            # What follows a "Yes," can still fail.
            yield Claim(sentence, (text,) if words > 4 else (), "needs a short input to answer")
        elif is_bare or (anchor and anchor == opening and _may_be_short_for_more(text)):
            yield Claim(sentence, (f"{anchor} {text}",), _doubt(text))
            text = f"{anchor} {text}"
        elif anchor and refers_back(text):
            # Alone as well, or the true sentence in front may carry it.
            yield Claim(sentence, (f"{anchor} {text}", text), _doubt(text))
            text = f"{anchor} {text}"
        else:
            yield Claim(sentence, (text,), _doubt(text))
        anchor = text if len(text) <= 2 * _LONGEST_ANCHOR else _plain(sentence)


def _under_headings(sentences: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each sentence with its text. A heading goes in front of the next one, and of each item."""
    heading, waiting = "", ""
    for sentence in sentences:
        if _HEADING.fullmatch(sentence):
            waiting = heading = f"{waiting} {_plain(sentence).rstrip(':')}:".lstrip()
        elif waiting or (heading and _BULLET.match(sentence)):
            yield f"{waiting} {sentence}".lstrip(), f"{heading} {_plain(sentence)}"
            waiting = ""
        else:
            yield sentence, _plain(sentence)
    if waiting:
        yield waiting, waiting


def _plain(sentence: str) -> str:
    """Without a bullet, bold type or a closing citation, which the classifier takes for a claim."""
    return _CITATION.sub("", _BULLET.sub("", sentence).replace("**", ""))


def _may_be_short_for_more(answer: str) -> bool:
    """As "The price is $8." is for the price of what was asked about."""
    return len(words_of(answer)) <= 6 or refers_back(answer, within=_MOST_WORDS)


def _doubt(text: str) -> str:
    """The classifier was seen to pass wrong sentences of these kinds."""
    words = words_of(text)
    if len(set(words)) < 0.6 * len(words):
        return "repeats itself"
    if len(_FOREIGN_LETTER.findall(text)) > len(text) / 5:
        return "isn't in English"
    return ""
