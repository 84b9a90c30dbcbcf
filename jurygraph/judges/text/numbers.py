"""Finding the numbers in a text, as people write them."""

import re
from fractions import Fraction
from typing import NamedTuple

from jurygraph.judges.text import number_words
from jurygraph.judges.text.notation import plain_notation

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
_ODD = "²³¹⁰⁴-⁹⁻¼-¾⅐-⅞√π±"
_CURRENCY = r"[$£¥\u20a0-\u20c0]{0,4}"
# A dash joins after a letter only in scripts that put spaces between words.
_JOINS = r"\dA-Za-z\u00c0-\u052f)"
# LaTeX has too many commands that change a number to list, so these are the ones that don't.
_COMMAND = r"\\(?!(?:approx|circ|degree|mu|Omega|euro|pounds|end|bf|rm|[nt])(?![a-z]))[A-Za-z]+"

# Beside these, a number is one part of a root, a power, a fraction, a larger amount or a bound.
_BEFORE_PART = re.compile(
    rf"""
    (?: (?:sqrt|[√∛∜^±∓]|{_COMMAND}|\b(?:log|ln|exp|sin|cos|tan))\ ?[({{]?
      | [A-Za-zπ)$+]/ | root\ of\ | -\( | [A-Za-z]_
      | (?:[<≤≥≠⩽⩾≦≧]|[<>]=|(?<!\d)!=|(?:\w\ |(?<![\w</])\w)>)\ ?
      | (?i:\bnot|n't|\b(?:more|less|fewer|greater)\ than|\bat\ (?:least|most)|\bhalf\ of)\ +
      # These may be minus signs.
      | [=:($]\ ?-\  | (?<!\w)[—―ー⁻₋▲△] | (?<!\w)-[A-Z]{{1,3}}\ ?
      | (?:{number_words.BEFORE})\ *\(?
    ){_CURRENCY}\Z
    """,
    re.VERBOSE,
)
_AFTER_PART = re.compile(
    rf"""
    \$*\^(?!\{{?\\circ) | \$+/\d | \}}\{{ | \.?[ $]*+(?:[x·]\ *+)?(?:{_COMMAND}|[π√¼-¾⅐-⅞])
    | \ ?(?:pi\b|sqrt) | [ $)]*+[x·][ $]*+\{{?10\}}?\ ?[-^]
    | [\u0305\u0307] | \.\(\d | \(\d+\)
    | [\s$+()]++(?:in\ )?(?:{_SCALE_WORDS})s?\b
    """,
    re.VERBOSE,
)
_SCALED_MONEY = re.compile(r"[$£¥\u20a0-\u20c0]\d[\d.,]*+ (?:mm?|b|[KT])(?![\w/$])")

# Greedy on purpose. A date, a range or a power is taken whole and then found unreadable, so that
# no piece of it can pass for the answer.
_GAP = r"[ \t$~_)-]{0,6}"
_TOKEN = re.compile(
    rf"""
    (?P<sign>(?<![{_JOINS}])-{_CURRENCY}|{number_words.WORD_START}(?i:minus|negative)\ {_CURRENCY})?
    (?P<body>
        (?P<name>[A-Za-z]-?)?[√±]?
        (?:\d+\ (?=\d+/\d)|\d{{1,3}}(?:\ \d{{3}}(?!\d))+|(?<![\w.])[.,]\d|\d)
        (?: [\d{_ODD}] | [.,'_:~〜·点-]\d | (?:[\uff0c،]|(?<=\.\d{{3}})\ )\d{{3}}
          | (?:[eE]|\ ?[/^]\ ?|\ ?x\ ?(?=10\^))[-+]?\d
        )*+
        (?:(?:MM|[KMBTmb]|\ [MB]|\ squared|\ cubed)(?![A-Za-z/]))?
    )
    (?P<scale>(?:k\b|{_GAP}(?ai:{_SCALE_WORDS})s?(?![^\W_]))*+)
    (?P<unclear>(?:{_GAP}(?:{number_words.AFTER}))*+)
    """,
    re.VERBOSE,
)


class Number(NamedTuple):
    """`value` is None for what is written with digits but has no one plain reading."""

    written: str
    value: Fraction | None


def find_numbers(text: str, decimal_mark: str) -> list[Number]:
    """Every number in the text, in order. Digits in a name, such as H2O or B-52, are none."""
    text = plain_notation(text, decimal_mark)
    found: list[Number] = []
    scaled_until = None
    for token in _TOKEN.finditer(text):
        if token["name"]:
            continue
        value = None if _is_part(token) else _value(token, decimal_mark)
        if scaled_until is not None and text[scaled_until : token.start()] in ("", " ", " and "):
            # "2 million 500" and 3万5000 are each one amount.
            found[-1], value = Number(found[-1].written, None), None
        scaled_until = token.end() if token["scale"] or token["unclear"] else None
        found.append(Number(token[0], value))
    return found


def _is_part(token: re.Match[str]) -> bool:
    text, (start, end) = token.string, token.span()
    before = _BEFORE_PART.search(text, max(start - 20, 0), start)
    # After a currency, the m of "£5 m" is no metre.
    if _SCALED_MONEY.match(text, max(token.start("body") - 1, 0)):
        return True
    bracketed = text[start - 1 : start] + text[end : end + 1] == "<>"
    return bool((before and not bracketed) or token["unclear"] or _AFTER_PART.match(text, end))


def _value(token: re.Match[str], decimal_mark: str) -> Fraction | None:
    value = None if len(token[0]) > 400 else _read(token["body"], decimal_mark)
    if value is None:
        return None
    for word in re.findall("|".join(_SCALES), token["scale"].lower()):
        value *= _SCALES[word]
    return -value if token["sign"] else value


def _read(body: str, decimal_mark: str) -> Fraction | None:
    if decimal_mark == ",":
        body = body.translate(str.maketrans(",.", ".,"))
    if parts := re.fullmatch(r"(?:(\d+) )?(\d+) ?/ ?(\d+)", body):
        whole, top, bottom = (int(part or 0) for part in parts.groups())
        # "12 500/4" is no mixed number: its space may part the thousands.
        return whole + Fraction(top, bottom) if bottom > (top if whole else 0) else None
    parts = re.fullmatch(
        r"(\d*|[1-9]\d{0,2}(?:[,'_ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(\.\d+)?"
        r"(?:(?:[eE]| ?x ?10\^)([-+]?\d{1,3}))?",
        body,
    )
    if not parts:
        return None
    return Fraction(re.sub(r"\D", "", parts[1]) + (parts[2] or "") + "e" + (parts[3] or "0"))
