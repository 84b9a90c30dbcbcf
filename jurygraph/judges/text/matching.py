"""Comparing texts, for the judges that read an output or a file."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated

import regex

from jurygraph.core.checks import Must
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.judges.text.lookalikes import plain_spelling, spellings

String = Annotated[str, Must(str, "a string", "Quote it.")]


def ruling(passed: bool, reasoning: str) -> Judgment:
    return Judgment(status="pass" if passed else "fail", reasoning=reasoning)


def texts(what: str, value: object) -> list[str]:
    """Check an option that is one string or several. An empty one would be found everywhere."""
    items = [value] if isinstance(value, str) else value
    if isinstance(items, Sequence) and items and all(isinstance(i, str) and i for i in items):
        return list(items)
    raise InputError(
        f"{what} must be a string or a list of strings, none empty, not {value!r:.60}."
    )


def quote(text: str) -> str:
    """A text as a reasoning shows it: short, with what is invisible spelled out."""
    return repr(text if len(text) <= 80 else text[:79] + "…")


def canonical(text: str, *, ignore_case: bool = False) -> str:
    """One spelling for the line endings and accents that a reader can't tell apart."""
    text = text.replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text.casefold() if ignore_case else text)


def compile_pattern(pattern: object, *, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Not `re`, which can be given no deadline and holds up every thread while it backtracks."""
    if not isinstance(pattern, str) or not pattern:
        raise InputError(f"pattern must be a string that isn't empty, not {pattern!r:.60}.")
    # It would match nothing, so a negated pattern would pass everything. In a set it may be meant.
    if "\b" in pattern and "\b" in regex.sub(r"\[[^][]*\]", "", pattern):
        raise InputError(
            f"The pattern {quote(pattern)} holds a backspace where \\b was written. "
            "Use single quotes in YAML, two backslashes in JSON, or r'…' in Python."
        )
    try:
        return regex.compile(canonical(pattern), regex.IGNORECASE if ignore_case else 0)
    except (regex.error, ValueError) as error:
        raise InputError(f"{quote(pattern)} is not a regular expression: {error}.") from None


def search(pattern: "regex.Pattern[str]", text: str, timeout: float | None) -> str | None:
    """The first match, or None."""
    try:
        match = pattern.search(canonical(text), timeout=timeout, concurrent=True)
    except TimeoutError:
        raise Failure(
            "timeout",
            f"The pattern {quote(pattern.pattern)} was still searching after {timeout:g} s. "
            "Remove nested repeats such as (a+)+, or raise `timeout`.",
        ) from None
    return match[0] if match else None


def check_equals(
    subject: str, text: str, expected: str, ignore_case: bool, *, prose: bool = False
) -> Judgment:
    """`prose`, here and below, lets a look-alike meet a requirement.

    It is not for files, where a curly quote breaks a program. A look-alike always breaks a ban.
    """
    if prose and _has_words(expected):
        text, expected = plain_spelling(text), plain_spelling(expected)
    got, wanted = (canonical(each, ignore_case=ignore_case) for each in (text, expected))
    if got == wanted:
        return ruling(True, f"{subject} equals {quote(expected)}.")
    pairs = enumerate(zip(got, wanted, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), min(len(got), len(wanted)))
    start, cut = (at - 20, "…") if at > 40 else (0, "")
    return ruling(
        False,
        f"{subject} differs at character {at + 1}: expected "
        f"{quote(cut + wanted[start:])}, found {quote(cut + got[start:])}.",
    )


def find_parts(
    text: str, parts: Sequence[str], ignore_case: bool, *, ban: bool, prose: bool
) -> list[str]:
    """The parts that the text holds."""

    def forms(written: str, *, loose: bool) -> set[str]:
        found = spellings(written, ban=ban) if loose else [written]
        return {canonical(each, ignore_case=ignore_case) for each in found}

    loose = ban or prose
    wholes = forms(text, loose=loose)
    if ban and prose:
        # A reader still sees the phrase if a line ends in it, or a word of it is in bold.
        wholes |= {regex.sub(r"(?<=\w)\**+\s++\**+(?=\w)", " ", whole) for whole in wholes}

    def is_held(part: str) -> bool:
        wanted = forms(part, loose=loose and _has_words(part))
        return any(form in whole for form in wanted for whole in wholes)

    return [part for part in parts if is_held(part)]


def check_contains(
    subject: str,
    text: str,
    parts: list[str],
    ignore_case: bool,
    negate: bool,
    *,
    prose: bool = False,
) -> Judgment:
    found = set(find_parts(text, parts, ignore_case, ban=negate, prose=prose))
    present = ", ".join(quote(part) for part in parts if part in found)
    absent = ", ".join(quote(part) for part in parts if part not in found)
    if negate and present:
        return ruling(False, f"{subject} contains {present}, which it must not.")
    if absent:
        return ruling(negate, f"{subject} does not contain {absent}.")
    return ruling(True, f"{subject} contains {present}.")


def check_pattern(
    subject: str,
    text: str,
    pattern: "regex.Pattern[str]",
    timeout: float | None,
    negate: bool,
    *,
    prose: bool = False,
) -> Judgment:
    patterns, forms = [pattern], [text]
    if negate or (prose and not _limits_characters(pattern.pattern)):
        forms = spellings(text, ban=negate)
        if (plain := _plain_pattern(pattern)).pattern != pattern.pattern:
            patterns.append(plain)
    matches = (search(each, form, timeout) for each in patterns for form in forms)
    found = next((match for match in matches if match is not None), None)
    if found is None:
        return ruling(negate, f"{subject} has no match for /{pattern.pattern}/.")
    matched = f"{subject} matches /{pattern.pattern}/ at {quote(found)}"
    if negate:
        return ruling(False, f"{matched}, which it must not.")
    return ruling(True, f"{matched}.")


def _has_words(text: str) -> bool:
    """A text without any is about its very characters: a ban on the em dash is none on hyphens."""
    return any(character.isalnum() for character in plain_spelling(text))


def _limits_characters(pattern: str) -> bool:
    """Whether it may be there to keep look-alikes out, as `^[a-z-]+$` and `^(?!.*—)` are."""
    has_set = regex.search(r"(?<!\\)\[|\\[pPwd]", pattern)
    has_end = regex.search(r"(?<!\\)\$|\\[Zz]", pattern)
    return bool(has_set and has_end) or "(?!" in pattern or "(?<!" in pattern


def _plain_pattern(pattern: "regex.Pattern[str]") -> "regex.Pattern[str]":
    """With plain apostrophes and spaces between its words. Anywhere else they could be syntax."""
    between_words = r"\\\w|\[[^]]*\]|(?<=\w)([\u2018\u2019\u02bc\p{Zs}\u2010\u2011])(?=\w)"
    plain = regex.sub(
        between_words, lambda hit: plain_spelling(hit[1]) if hit[1] else hit[0], pattern.pattern
    )
    return regex.compile(plain, pattern.flags)


def some(items: list[str]) -> str:
    """The first few, quoted."""
    listed = ", ".join(map(quote, items[:5]))
    return f"{listed}, …" if len(items) > 5 else listed
