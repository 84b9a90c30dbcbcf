"""Counting a text's characters, words or lines, where the count can be uncertain."""

import regex

from jurygraph.judges.text.lookalikes import visible
from jurygraph.judges.text.matching import canonical

# Line break class SA is Thai, Lao, Khmer, Burmese and their relatives.
UNSPACED = (
    r"[\p{L}&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{lb=SA}"
    r"\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}]]"
)
_OTHER_WORD = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]+"
# Only a dictionary could find the words of these scripts. They average one to four letters.
_LONG_WORD = regex.compile(rf"(?V1)(?:{UNSPACED}\p{{M}}*){{1,4}}|{_OTHER_WORD}")
_SHORT_WORD = regex.compile(rf"(?V1){UNSPACED}|{_OTHER_WORD}")
_HAS_UNSPACED = regex.compile(rf"(?V1){UNSPACED}")


def measure(text: str, unit: str) -> tuple[int, int]:
    """The fewest and the most units that the text may have. What is invisible may not count."""
    text = canonical(text).strip()
    seen = visible(text).replace("\N{BRAILLE PATTERN BLANK}", " ").strip()
    if unit == "characters":
        return len(seen), len(text)
    if unit == "lines":
        return len(seen.splitlines()), len(text.splitlines())
    parted = regex.sub(r"[\u200b\u2800\u3164\N{ETHIOPIC WORDSPACE}]", " ", text)
    return _words(seen, _LONG_WORD), _words(parted, _SHORT_WORD)


def _words(text: str, word: "regex.Pattern[str]") -> int:
    return sum(len(word.findall(run)) if _HAS_UNSPACED.search(run) else 1 for run in text.split())
