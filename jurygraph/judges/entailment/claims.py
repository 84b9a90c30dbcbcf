"""An output as the claims that the classifier is asked about.

Only set courtesies are left out. Whatever else can't be checked well is kept from passing.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

from jurygraph.judges.entailment.courtesies import is_courtesy, is_open, without_greetings
from jurygraph.judges.entailment.sentences import CITATION, refers_back, sentences_of, words_of

_MOST_WORDS = 80
_LONGEST_INPUT = 300
"""In characters."""

_YES_OR_NO = regex.compile(
    r"(?i)\W*(?:yes|yeah|yep|no|nope|sure|right|correct|true|false|absolutely|certainly|indeed"
    r"|of course|not (?:really|at all))\b(?![ -]\w)"
)
_AFTER_THE_STOP = regex.compile(rf"(?<=[.!]) ?{CITATION}$")
_BEFORE_THE_STOP = regex.compile(rf" ?{CITATION}(?=[.!]?$)")
_NUMBERED_SOURCE = regex.compile(r"(?m)^\[1\]:? \w")
_HERE_IS = regex.compile(
    r"(?i)^here(?:\Ws| is| are) (?:what i found|the details|a summary|the answer): "
)
_NAMES_NOTHING = regex.compile(r"The (?:(?!\b\p{Lu}\p{Ll}).)*")
_FOREIGN_LETTER = regex.compile(r"[^\P{L}\p{Latin}]")


class Check(NamedTuple):
    """The text must follow from the context, with `given` added to that."""

    text: str
    given: str = ""


class Claim(NamedTuple):
    sentence: str
    checks: tuple[Check, ...]
    doubt: str = ""
    """Why it can't pass even if they hold."""


def claims_of(output: str, question: str | None, context: str) -> Iterator[Claim]:
    """A sentence that leans on the question, or on those before it, is put behind them."""
    asked = " ".join((question or "").split())
    opening = f'The answer to "{asked}" is:' if 0 < len(asked) <= _LONGEST_INPUT else ""
    # The context needn't know what the user has or wants. But any other input may state the answer.
    is_harmless = opening and is_open(asked) and "why" not in words_of(asked)
    given = f" Question: {asked}" if is_harmless else ""
    has_sources = _NUMBERED_SOURCE.search(context) is not None
    anchor = opening
    for heading, own in sentences_of(without_greetings(output, asked)):
        heading = _HERE_IS.sub("", heading)
        if is_courtesy(own):
            if not heading:
                continue
            heading, own = "", heading.rstrip()
        sentence = heading + own
        text, brackets = _BEFORE_THE_STOP.subn("", _AFTER_THE_STOP.sub("", sentence))
        words, doubt = len(words_of(text)), _doubt(text)
        if brackets and not has_sources:
            doubt = "ends in a number in brackets, which may be a value"
        is_bare = words < 3 or _YES_OR_NO.match(text) is not None
        # As "The price is $8." is about what was asked for, or was named last.
        is_short = words <= (12 if _NAMES_NOTHING.fullmatch(text) else 6)
        leans = is_short or refers_back(text) or refers_back(own)
        behind = f"{anchor} {text}"

        checks: tuple[Check, ...] = (Check(text),)
        if own.rstrip("\"'*)").endswith("?"):
            checks, doubt = (), "is a question"
        elif words > _MOST_WORDS:
            checks, doubt = (), f"has over {_MOST_WORDS} words"
        elif not anchor:
            if is_bare or (asked and leans):
                # What follows a "Yes," can still fail.
                checks, doubt = checks if words > 4 else (), "needs a short input to answer"
        elif is_bare:
            checks = (Check(behind),)
        elif leans or (anchor == opening and refers_back(text, within=words)):
            # Alone as well, or the question or a true sentence in front would carry it.
            checks = (Check(behind, given if anchor.startswith(opening) else ""), Check(text))
        yield Claim(sentence, checks, doubt)
        was_put_behind = any(check.text == behind for check in checks)
        anchor = behind if was_put_behind and len(behind) <= 2 * _LONGEST_INPUT else text


def _doubt(text: str) -> str:
    """The classifier was seen to pass wrong sentences of these kinds."""
    pairs = list(pairwise(words_of(text)))
    if len(set(pairs)) < 0.7 * len(pairs):
        return "repeats itself"
    if len(_FOREIGN_LETTER.findall(text)) > len(text) / 5:
        return "isn't in English"
    return ""
