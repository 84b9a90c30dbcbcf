"""The part of a context that bears on a claim. The classifier reads a paragraph, not a page."""

import heapq
import math
import textwrap
from collections import defaultdict

from jurygraph.judges.entailment.sentences import refers_back, sentences_of, words_of

_ENOUGH = 560
"""In characters: about 90 words."""
_CANDIDATES = 50


class Evidence:
    def __init__(self, context: str) -> None:
        self._passages = _passages(context)
        self._holding: dict[str, set[int]] = defaultdict(set)
        for at, passage in enumerate(self._passages):
            for stem in _stems(passage):
                self._holding[stem].add(at)

    def on(self, claim: str) -> str:
        """The passages that share most rare words with the claim, in their own order."""
        weights = {
            stem: math.log(1 + len(self._passages) / len(self._holding[stem]))
            for stem in sorted(_stems(claim))
            if stem in self._holding
        }
        shared: dict[int, float] = defaultdict(float)
        for stem, weight in weights.items():
            for at in self._holding[stem]:
                shared[at] += weight

        def worth(at: int) -> float:
            return sum(weight for stem, weight in weights.items() if at in self._holding[stem])

        best = heapq.nlargest(_CANDIDATES, range(len(self._passages)), key=shared.__getitem__)
        chosen: list[int] = []
        while best and sum(len(self._passages[at]) for at in chosen) < _ENOUGH:
            chosen.append(max(best, key=worth))
            best.remove(chosen[-1])
            for stem in weights:  # so that the next covers another part of the claim
                if chosen[-1] in self._holding[stem]:
                    weights[stem] /= 3
        return " ".join(self._passages[at] for at in sorted(chosen))


def _passages(context: str) -> list[str]:
    """Sentences. One that opens with a pronoun, or is a list's item, stays with those before it:
    behind another sentence, it would seem to be about something else."""
    passages: list[str] = []
    for sentence in sentences_of(context):
        last = passages[-1] if passages else ""
        leans = refers_back(sentence) or (len(sentence) < 60 and sentence[-1] not in ".!?")
        if last and (leans or last.endswith(":")) and len(last) + len(sentence) < _ENOUGH:
            passages[-1] += f" {sentence}"
        elif len(sentence) < _ENOUGH:
            passages.append(sentence)
        else:
            passages += textwrap.wrap(sentence, _ENOUGH // 2, break_on_hyphens=False)
    return passages


def _stems(text: str) -> set[str]:
    return {word[:5] for word in words_of(text)}
