"""Finding the numbers in a text, as people write them."""

import re
from fractions import Fraction
from typing import NamedTuple

_SCALES = {
    "dozen": 12,
    "hundred": 10**2,
    "thousand": 10**3,
    "k": 10**3,
    "lakh": 10**5,
    "crore": 10**7,
    "million": 10**6,
    "billion": 10**9,
    "bn": 10**9,
    "trillion": 10**12,
}
_SCALE_WORDS = "|".join(word for word in _SCALES if word != "k")  # "300 K" is a temperature
_SPELLINGS = str.maketrans(
    {
        **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{NON-BREAKING HYPHEN}", "-"),
        **dict.fromkeys("\N{HYPHEN}\N{FIGURE DASH}\N{FULLWIDTH HYPHEN-MINUS}", "-"),
        **dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " "),
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{MULTIPLICATION SIGN}": "x",
        "*": None,  # Markdown's emphasis, as in -**5**; a product has become an x by then
    }
)
_ODD = "²³¹⁰⁴-⁹⁻¼-¾⅐-⅞√π±"
_CURRENCY = r"(?:\\?[$£¥\u20a0-\u20c0])?"
# A dash joins after a letter only in scripts that put spaces between words.
_JOINS = r"\dA-Za-z\u00c0-\u052f)"
# Beside these, a number is one part of a root, a power, a fraction, a larger amount or a bound.
_BEFORE_PART = re.compile(
    r"(?:(?:sqrt|√|\^) ?[({]?|\}\{|[A-Za-zπ)]/|root of |-\("
    rf"|(?:[<≤≥≠]|[<>]=|(?<!\d)!=|(?:\w |(?<![\w</])\w)>|\\[lg]eq?) ?{_CURRENCY})\Z"
)
_AFTER_PART = re.compile(
    r"\}\{|\^(?!\{?\\circ)| ?(?:π|\\?pi\b|\\?sqrt|√)"
    r"|(?i: ?(?:mn|mln|mil|mio)| and a (?:half|third|quarter)| (?:thirds|fifths|tenths))\b"
)

# Greedy on purpose. A date, a range or a power is taken whole and then found unreadable, so that
# no piece of it can pass for the answer.
_TOKEN = re.compile(
    rf"""
    (?P<sign>(?<![{_JOINS}])-{_CURRENCY}|\b(?i:minus|negative)\ {_CURRENCY})?
    (?P<body>
        (?P<name>[A-Za-z]-?)?[√±]?
        (?:\d+\ (?=\d+/\d)|\d{{1,3}}(?:\ \d{{3}}(?!\d))+|(?<![\w.])[.,]\d|\d)
        (?:[\d{_ODD}]|[.,'_:-]\d|(?:[eE]|\ ?[/^]\ ?|\ ?x\ ?(?=10\^))[-+]?\d)*+
        (?:(?:[KMBm]|\ [MB]|\ squared|\ cubed)(?![A-Za-z/]))?
    )
    (?P<scale>(?:k\b|[ -]?(?i:{_SCALE_WORDS})s?\b)*+)
    """,
    re.VERBOSE,
)


class Number(NamedTuple):
    """`value` is None for what is written with digits but has no one plain reading."""

    written: str
    value: Fraction | None


def find_numbers(text: str, decimal_mark: str) -> list[Number]:
    """Every number in the text, in order. Digits in a name, such as H2O or B-52, are none."""
    text = re.sub(r"(?<!\d)\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text.replace("{,}", ","))
    text = re.sub(r"(?<=\d) ?(\*\*?) ?(?=\d)", lambda hit: " x " if hit[1] == "*" else "^", text)
    text, found = text.translate(_SPELLINGS), []
    for token in _TOKEN.finditer(text):
        if token["name"]:
            continue
        start, end = token.span()
        before = _BEFORE_PART.search(text, max(start - 8, 0), start)
        bracketed = text[start - 1 : start] + text[end : end + 1] == "<>"
        part = (before and not bracketed) or _AFTER_PART.match(text, end)
        value = None if part or len(token[0]) > 400 else _read(token["body"], decimal_mark)
        if value is not None:
            for word in re.findall("|".join(_SCALES), token["scale"].lower()):
                value *= _SCALES[word]
            value = -value if token["sign"] else value
        found.append(Number(token[0], value))
    return found


def _read(body: str, decimal_mark: str) -> Fraction | None:
    if decimal_mark == ",":
        body = body.translate(str.maketrans(",.", ".,"))
    if parts := re.fullmatch(r"(?:(\d+) )?(\d+) ?/ ?(\d+)", body):
        whole, top, bottom = (int(part or 0) for part in parts.groups())
        return whole + Fraction(top, bottom) if bottom else None
    parts = re.fullmatch(
        r"(\d*|[1-9]\d{0,2}(?:[,'_ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(\.\d+)?"
        r"(?:(?:[eE]| ?x ?10\^)([-+]?\d{1,3}))?",
        body,
    )
    if not parts:
        return None
    return Fraction(re.sub(r"\D", "", parts[1]) + (parts[2] or "") + "e" + (parts[3] or "0"))
