"""Characters that a reader takes for other ones, or doesn't see at all."""

import unicodedata

import regex

_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# Tags carry hidden text and overrides reverse what is shown, so neither is mere typography.
_HARMLESS = regex.compile(rf"(?V1)[{_INVISIBLE}--[\U000e0000-\U000e007f\u202d\u202e]]")
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff"
_PLAIN = {
    "'": regex.compile(r"[\u2018-\u201b\u2032\u2035\u2039\u203a\u02b9\u02bb-\u02bd\xb4\ua78c]"),
    '"': regex.compile(r"[\u201c-\u201f\u2033\u2036\u02ba\xab\xbb\u301d-\u301f]"),
    "-": regex.compile(r"[\u2010-\u2015\u2212\u2043\u02d7\u2796\u2e3a\u2e3b\ufe58]"),
    "/": regex.compile(r"[\u2044\u2215]"),
    " ": regex.compile(r"[\p{Zs}\u2800]"),
    "\n": regex.compile(r"[\x85\u2028\u2029]"),
}
# NFKC would also make 102 of 10², and 11/2 of 1½.
_SAME_MEANING = regex.compile(r"[^\p{dt=Super}\p{dt=Sub}\p{dt=Fraction}\p{dt=Font}\p{dt=Circle}]+")

_TWINS = "АВЕКМНОРСТХУІЈЅаеорсухіјѕԁһ" + "ΑΒΕΖΗΙΚΜΝΟΡΤΥΧαινορ"  # noqa: RUF001 (Cyrillic, Greek)
_TO_LATIN = str.maketrans(_TWINS, "ABEKMHOPCTXYIJSaeopcyxijsdh" + "ABEZHIKMNOPTYXaivop")
# Only among Latin letters, or Russian would be full of English words.
_DISGUISED = regex.compile(
    rf"(?<=[A-Za-z][ ']?)[{_TWINS}]++(?![\p{{Cyrillic}}\p{{Greek}}])"
    rf"|(?<![\p{{Cyrillic}}\p{{Greek}}])[{_TWINS}]++(?=[ ']?[A-Za-z])"
)


def visible(text: str) -> str:
    """The text without zero-width characters, soft hyphens and the like."""
    return text if text.isascii() else regex.sub(_INVISIBLE, "", text)


def trim(text: str) -> str:
    """`str.strip`, which also takes zero-width spaces and byte order marks."""
    return text.strip(_BLANKS)


def plain_spelling(text: str) -> str:
    """The same text with a keyboard's quotes, dashes, spaces and letter widths."""
    if text.isascii():
        return text
    text = _HARMLESS.sub("", text)
    for plain, typeset in _PLAIN.items():
        text = typeset.sub(plain, text)
    return _SAME_MEANING.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)


def spellings(text: str, *, ban: bool) -> list[str]:
    """The text as written, then what it may be taken for. A ban casts a wider net."""
    found = [text, _HARMLESS.sub("", text), plain_spelling(text)]
    if ban:
        bare = plain_spelling(unicodedata.normalize("NFKC", visible(found[-1])))
        bare = regex.sub(r"(?<=\S)[ \t]++(?=\S)", " ", bare)
        bare = regex.sub(r"(?<=\w)`(?=\w)", "'", bare)
        spaced = plain_spelling(text.replace("\N{ZERO WIDTH SPACE}", " "))
        found += [spaced, bare, _DISGUISED.sub(lambda run: run[0].translate(_TO_LATIN), bare)]
    return list(dict.fromkeys(found))
