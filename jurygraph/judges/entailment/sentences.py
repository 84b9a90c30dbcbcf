"""English text as sentences, and which of them lean on what comes before."""

import regex

_BREAK = regex.compile(
    r"""
    \n(?![^\S\n]*+\p{Ll})  # a line that goes on in lower case was only wrapped
    | (?<=[.!?]["'\p{Pf})\]*]{0,3}|[.!]\ ?(?:\[\^?\d{1,2}\]){1,5})
      (?<!\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|e\.g|i\.e)\.)
      (?<!^[^\S\n]{0,8}\d{1,3}\.)  # the number of a list's item
      [^\S\n]++(?![\p{Ll}\[])
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_WORD = regex.compile(r"\w+")
_PRONOUNS = {"he", "she", "it", "they", "his", "her", "its", "their", "him", "them", "both"}
_POINTERS = {"this", "that", "these", "those"}


def sentences_of(text: str) -> list[str]:
    """Those without a letter or digit are left out."""
    return [" ".join(each.split()) for each in _BREAK.split(text) if _WORD.search(each)]


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def refers_back(sentence: str, *, within: int = 3) -> bool:
    """Whether a pronoun among its first words stands for something that was named earlier."""
    words = words_of(sentence)
    return not (_PRONOUNS.isdisjoint(words[:within]) and _POINTERS.isdisjoint(words[:1]))
