"""Rewriting typeset numbers, in Unicode, LaTeX or Markdown, as they would be typed."""

import re
import unicodedata

import regex

from jurygraph.judges.text.lookalikes import visible

_CHARACTERS = str.maketrans(
    {
        # Full-width ASCII, but not its comma, which also parts the clauses of Chinese.
        **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if code != 0xFF0C},
        **dict.fromkeys("\u2010\u2011\u2012\u2013\ufe63\u02d7\u2796", "-"),
        **dict.fromkeys("\u2019\u02bc\N{ARABIC THOUSANDS SEPARATOR}", "'"),
        **dict.fromkeys("\N{FRACTION SLASH}\N{DIVISION SLASH}", "/"),
        **dict.fromkeys("\N{DOT OPERATOR}\N{BULLET OPERATOR}", "·"),
        **dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MULTIPLICATION X}", "x"),
        "\N{FULLWIDTH YEN SIGN}": "¥",
    }
)
# In order. `$` stands for all that only wraps a number, since the reader looks through it.
_REWRITES = [
    (regex.compile(pattern), plain)
    for pattern, plain in [
        (r"\p{Zs}|&nbsp;|\\\\(?![A-Za-z])", " "),
        (r"(?<![\d)] )\u2212 |\u2212|&minus;", "-"),
        (r"<sup>(-?\d+)</sup>", r"^\1"),
        (r"(?:\\text|\\mathrm)?\{([-,.])\}", r"\1"),
        (r"(?<=\d,)\\,|\\! ?|\\(?:left|right|displaystyle)(?![a-z])", ""),
        (r"(?<=-)\\[,;: ]", ""),
        (r"(?<=\d)\\(?:text|mathrm)\{[eE]\}(?|\{([-+]?\d+)\}|([-+]?\d+))", r"e\1"),
        (r"\\[,;: ]|\\thinspace ?", " "),
        (r"\\(?:q?quad|to|[Rr]ightarrow|implies|therefore)(?![a-z])", " ; "),
        (r"\\[()\[\]$]", "$"),
        (r"\\(?:times|cdot)(?![a-z])", " x "),
        (r"(?<!\d ?)\\[dtc]?frac ?(?|\{(\d+)\} ?\{(\d+)\}|(\d) ?(\d)(?!\d))", r"\1/\2"),
        (r"(?<=\d) ?\*\* ?(?=-?\d)", "^"),
        (r"(?<=\d) ?\* ?(?=\d)", " x "),
        (r"\*", ""),  # Markdown's emphasis, as in -**5**
        (r"`", "$"),
        (
            r"(?<=\d)[ $]*+[xX·][ $]*+(?:10|\{10\})[ $]?\^ ?(?|[{(] ?([-+]?\d+) ?[})]|([-+]?\d+))",
            r" x 10^\1",
        ),
    ]
]
_RAISED_TEN = re.compile("(?<=10)[⁺⁻]?[⁰¹²³⁴-⁹]+")
_WRAPPER = r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm)?|math(?:bf|rm|it|sf)|boldsymbol|underline|num)"
_BRACE_OR_NUMBER = re.compile(
    rf"(?P<wrapper>{_WRAPPER} ?\{{)|(?P<argument>(?:\\[A-Za-z]++ ?|[\^_\]]|(?<=\}}) ?)\{{)"
    r"|[{}]|\d+"
)


def plain_notation(text: str, decimal_mark: str) -> str:
    r"""`3 \times 10^{8}` as `3 x 10^8`, with ASCII digits, signs and spaces."""
    text = visible(text).translate(_CHARACTERS).replace("\u066b", decimal_mark)
    text = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)
    text = _RAISED_TEN.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return _open_braces(text)


def _open_braces(text: str) -> str:
    r"""Unwrap `\boxed{5}`. A number in any other argument, as in `\sqrt{x+5}`, gets a `^`.

    That makes it an exponent to the reader, and so a part of something else.
    """
    opened: list[tuple[str, bool]] = []  # for each open brace: its end, and if it is in an argument

    def rewrite(hit: re.Match[str]) -> str:
        inside = bool(opened) and opened[-1][1]
        if hit[0].isdigit():
            return f"^{hit[0]}" if inside else hit[0]
        if hit[0] == "}":
            return opened.pop()[0] if opened else "}"
        opened.append(("$" if hit["wrapper"] else "}", inside or bool(hit["argument"])))
        return "$" if hit["wrapper"] else hit[0]

    return _BRACE_OR_NUMBER.sub(rewrite, text)
