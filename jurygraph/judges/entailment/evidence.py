"""The part of a context that bears on a claim. The classifier reads a paragraph, not a page."""

import heapq
import math
from collections import defaultdict
from itertools import groupby

import regex

from jurygraph.judges.entailment.sentences import Sentence, refers_back, sentences_of, words_of

_ENOUGH = 560
"""In characters: about 90 words."""
_CANDIDATES = 50
_COMMON = 2000
"""A word in more passages than this says nothing about any, and would make the search slow."""
_PIECE = regex.compile(r"\S.{0,279}(?!\S)|\S{280}")


class Evidence:
    def __init__(self, context: str) -> None:
        self._passages = _passages(context)
        self._holding: dict[str, set[int]] = defaultdict(set)
        for at, (heading, text) in enumerate(self._passages):
            for stem in _stems(f"{heading[-_ENOUGH:]} {text}"):
                self._holding[stem].add(at)

    def on(self, claim: str) -> str:
        """The passages that share most rare words with the claim, each under its own heading."""
        chosen = [self._passages[at] for at in sorted(self._closest(claim))]
        if len(chosen) < len(self._passages):  # or those without one would seem to have another's
            chosen.sort(key=lambda passage: bool(passage.heading))
        sections = groupby(chosen, lambda passage: passage.heading)
        return " ".join(heading + " ".join(text for _, text in each) for heading, each in sections)

    def _closest(self, claim: str) -> list[int]:
        weights = {
            stem: math.log(1 + len(self._passages) / len(self._holding[stem]))
            for stem in sorted(_stems(claim))
            if 0 < len(self._holding.get(stem, ())) <= _COMMON
        }

        def worth(at: int) -> float:
            return sum(weight for stem, weight in weights.items() if at in self._holding[stem])

        found = set(range(min(_CANDIDATES, len(self._passages))))
        found.update(*(self._holding[stem] for stem in weights))
        best = heapq.nlargest(_CANDIDATES, sorted(found), key=worth)
        chosen: list[int] = []
        texts: list[str] = []
        while best and sum(map(len, set(texts))) < _ENOUGH:
            chosen.append(max(best, key=worth))
            best.remove(chosen[-1])
            texts += self._passages[chosen[-1]]
            for stem in weights:  # so that the next covers another part of the claim
                if chosen[-1] in self._holding[stem]:
                    weights[stem] /= 3
        return chosen


def _passages(context: str) -> list[Sentence]:
    """Sentences. One that opens with a pronoun, or is a fragment, stays with those before it:
    behind another sentence, it would seem to be about something else."""
    passages: list[Sentence] = []
    for heading, text in sentences_of(context):
        last = passages[-1] if passages else None
        leans = refers_back(text) or len(text) < (32 if text[-1] in ".!?" else 60)
        if last and leans and last.heading == heading and len(last.text) + len(text) < _ENOUGH:
            passages[-1] = Sentence(heading, f"{last.text} {text}")
        else:
            pieces = [text] if len(text) < _ENOUGH else _PIECE.findall(text)
            passages += [Sentence(heading, piece) for piece in pieces]
    return passages


def _stems(text: str) -> set[str]:
    return {word[:5] for word in words_of(text)}
