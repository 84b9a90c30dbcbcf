"""Where a ruling may stand among a reply's other words.

Nothing here tries to understand them. Any word beside or after a ruling could take it back, so a
ruling counts by its place alone: last, and by itself.
"""

import re

import regex

_LONGEST_RULING = 300
# The full stops of "e.g.", "vs." and "..." end no sentence.
_SENTENCE_END = r"(?:(?<!\.)(?<!\.\w)(?<!\bvs)[.!?][\"'\u201d)]?[ \t]|[。\uff01\uff1f])"
_COLON = r"[:=\uff1a]"
_OPENING = re.compile(r"```\w*|<[^<>\s]{1,30}>")
_CLOSING = re.compile(r"<[/|][^<>\s]{1,30}>")
# A sign-off is made of these, and no retraction can be.
_SIGN_OFF = re.compile(
    r"\b(?:i|hope|it|this|that|helps?|a|lot|let|me|know|if|you|need|have|any|anything|else|more"
    r"|further|details|questions|thanks?)\b|[\s.,;!{}\]-]",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """The text without invisible characters and Markdown's emphasis."""
    text = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", text)
    # A space takes the place of a mark, so that 4*5 doesn't become 45.
    return re.sub(r"(?:\A```\w*\n|[*`]|[^\S\n])+", " ", text).strip()


def final_ruling(text: str, key: str) -> tuple[str, str] | None:
    """A last line or sentence such as "Verdict: pass" in a tidy text, and its value."""
    ruling = re.compile(
        rf"(?:\A|\n|{_SENTENCE_END})[ #_]*(?:- )?(?:(?:my|final|overall) )*"
        rf"(?P<whole>{re.escape(key)}[ _]*{_COLON}\s*(?P<value>[^\n]+))\Z",
        re.IGNORECASE,
    )
    start = max(len(text) - _LONGEST_RULING, 0)
    while found := ruling.search(text, start):
        start = found.start("value")
        if re.search(rf"{_SENTENCE_END}.", found["value"]):
            continue
        # What follows "I would have written:" is an example.
        if text[: found.start()].rstrip().endswith((":", "\uff1a")):
            return None
        return found["whole"], _bare(found["value"])
    return None


def mentions(text: str, key: str) -> list[str]:
    """Each different value that a tidy text gives the key, wherever it stands."""
    mention = rf"""(?<![a-z]){re.escape(key)}["'_ ]*+{_COLON}[\s_"']*+(?=([^\n"'}}]{{0,100}}))"""
    rests = dict.fromkeys(re.findall(mention, text, re.IGNORECASE))
    return list(dict.fromkeys(_bare(re.split(_SENTENCE_END, rest)[0]) for rest in rests))


def stands_last(before: str, after: str) -> bool:
    """Whether a JSON object between these texts is outside any sentence, and ends the reply."""
    line = tidy(_OPENING.sub("", before.rpartition("\n")[2])).rstrip("[ ")
    introduced = not line or re.search(rf"(?:{_COLON} |{_SENTENCE_END}) ?\Z", line + " ")
    in_broken_json = '{"' in line
    rest = _SIGN_OFF.sub("", tidy(_CLOSING.sub("", after)))
    return bool(introduced and not in_broken_json and not rest)


def is_blank(text: str) -> bool:
    """Whether there is nothing but a code fence or tags."""
    return not tidy(_OPENING.sub("", text))


def _bare(value: str) -> str:
    return re.sub(r"[.!。]\Z", "", value.strip(" _")).strip(" _\"'\u201c\u201d")
