"""Where a ruling may stand among a reply's other words.

Nothing here tries to understand them. Any word beside or after a ruling could take it back, so a
ruling counts by its place alone: last, and by itself.
"""

import re

import regex

_LONGEST_RULING = 300
# The full stops of "e.g.", "vs.", "max." and "..." end no sentence.
_SENTENCE_END = (
    r"(?:(?<!\.)(?<!\.\w)(?<!\bvs)(?<!\b[Mm](?:ax|in))[.!?][\"'\u201d)]?[ \t]|[。\uff01\uff1f])"
)
_COLON = r"[:=\uff1a]"
_NAMES_A_SAMPLE = re.compile(r"(?i)\b(?:format|example|template|like this|write|say)\Z")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_MARKS_AND_SPACES = re.compile(r"(?:\A```\w*\n|[*`]|[^\S\n])+")
_OPENING = re.compile(r"```\w*|<[^<>\s]{1,30}>")
_CLOSING = re.compile(r"<(?:[/|]|end_)[^<>\s]{1,30}>")
# A lead-in is made of these, which can't say "Do not write", "For example" or "Use this format".
_LEAD_IN = re.compile(
    r"\b(?:here|below|it|is|are|s|my|the|this|a|an|our|your|so|thus"
    r"|therefore|and|final|overall|requested|above|structured|json|object|answer|reply|response"
    r"|output|result|verdict|ruling|score|rating|grade|label|vote|opinion|decision|conclusion"
    r"|judge?ment|evaluation|assessment|analysis|review|reasoning|summary|assistant(?:final)?"
    r"|as|follows|of|in|on|for|against|based|given|provided|criteri(?:a|on)|context|case"
    r"|choice|questions?|feedback|panel|jurors|judges)\b"
    r"|[\s,:=\uff1a#_'\u2019\[-]",
    re.IGNORECASE,
)
# A sign-off is made of these, and no retraction can be.
_SIGN_OFF = re.compile(
    r"\b(?:i|hope|it|this|that|helps?|a|lot|let|me|know|if|you|need|have|any|anything|else|more"
    r"|further|other|details|questions|thanks?)\b|[\s.,;!{}\]-]",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """The text without invisible characters and Markdown's emphasis."""
    text = _INVISIBLE.sub("", text)
    # A space takes the place of a mark, so that 4*5 doesn't become 45.
    return _MARKS_AND_SPACES.sub(" ", text).strip()


def final_ruling(text: str, key: str) -> tuple[str, str] | None:
    """A last line or sentence such as "Verdict: pass" in a tidy text, and its value."""
    ruling = re.compile(
        rf"(?:\A|\n|{_SENTENCE_END})[ #_]*(?:- )?(?:(?:my|final|overall) )*"
        rf"(?P<whole>{re.escape(key)}[ _]*{_COLON}\s*(?P<value>[^\n]+))\Z",
        re.IGNORECASE,
    )
    text = text.removesuffix("\n---").rstrip()
    start = max(len(text) - _LONGEST_RULING, 0)
    while found := ruling.search(text, start):
        start = found.start("value")
        if re.search(rf"{_SENTENCE_END}.", found["value"]):
            continue  # another sentence follows, which may be the last ruling
        closes_quotation = len(re.findall('["\u201c\u201d]', found["value"])) % 2
        if closes_quotation or _shows_example(text[: found.start()]):
            return None
        return found["whole"], _bare(found["value"])
    return None


def mentions(text: str, key: str) -> list[str]:
    """Each different value that a tidy text gives the key, wherever it stands."""
    mention = rf"""(?<![a-z]){re.escape(key)}["'_ ]*+{_COLON}[\s_"']*+(?=([^\n"'}}]{{0,100}}))"""
    rests = dict.fromkeys(re.findall(mention, text, re.IGNORECASE))
    return list(dict.fromkeys(_bare(re.split(_SENTENCE_END, rest)[0]) for rest in rests))


def stated(text: str, key: str) -> set[str]:
    """The words that follow "the verdict is", which can contradict a ruling but aren't one."""
    return set(
        re.findall(rf"(?i)\b{re.escape(key)} (?:is|should be) (?:an? )?[\"']?(\w+(?:\.\d+)?)", text)
    )


def stands_last(before: str, after: str) -> bool:
    """Whether a JSON object between these texts is outside any sentence, and ends the reply."""
    before = _OPENING.sub(" ", before.rpartition("[/THINK]")[2])
    line = tidy(before.rpartition("\n")[2])
    introduced = _is_lead_in(line) and not _shows_example(tidy(before).rstrip("[ \n"))
    in_broken_json = '{"' in line
    rest = _SIGN_OFF.sub("", tidy(_CLOSING.sub("", after)))
    return bool(introduced and not in_broken_json and not rest)


def _shows_example(before: str) -> bool:
    """Whether a text ends as "A right one would get:" does, so that what follows is no ruling."""
    line = before.rstrip().rpartition("\n")[2]
    points_ahead = line.endswith((":", "\uff1a")) or _NAMES_A_SAMPLE.search(line[-40:])
    return bool(points_ahead) and not _is_lead_in(line)


def _is_lead_in(line: str) -> bool:
    """Whether a line ends with a whole sentence, or with a clause such as "here is my verdict:"."""
    # "If it were right, the verdict:" has to be read whole, but not "Having checked, here it is:".
    clause = re.split(rf"{_SENTENCE_END}|, (?=(?:here|so|thus)\b)", f"{line} ")[-1]
    if clause.lower().startswith("here"):  # but "Answer in this format:" only shows one
        clause = re.sub(r"\bin (?:\w+ ){1,3}format\b", "", clause)
    return not _LEAD_IN.sub("", clause)


def is_blank(text: str) -> bool:
    """Whether there is nothing but a code fence or tags."""
    return not tidy(_OPENING.sub("", text))


def _bare(value: str) -> str:
    return re.sub(r"[.!。]\Z", "", value.strip(" _")).strip(" _\"'\u201c\u201d")
