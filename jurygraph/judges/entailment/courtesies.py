"""Set phrases that claim nothing. The lists are closed, so that no claim can hide in one."""

import regex

_NAME = r"(?-i:\p{Lu}\p{Ll}+)"
_GREETING = rf"(?:hi|hello|hey|dear|good\ (?:morning|afternoon|evening))(?:,?\ (?:there|{_NAME}))?"
_FLAGS = regex.VERBOSE | regex.IGNORECASE

_SENTENCE = regex.compile(
    rf"""(?:{_GREETING}
    | (?:thanks|thank\ you)
      (?:\ for\ (?:asking|reaching\ out|contacting\ us|your\ (?:question|message|patience)))?
    | (?:good|great)\ question | (?:i\ )?hope\ (?:this|that)\ helps | have\ a\ (?:nice|great)\ day
    | (?:i\Wm\ |i\ am\ )?(?:sorry(?:\ (?:about|to\ hear)\ that)? | happy\ to\ help)
    | (?:(?:i\Wm\ )?sorry,\ (?:but\ )?)?i\ (?:don\Wt|do\ not)\ know
    | (?:is\ there\ )?anything\ else(?:\ (?:i\ can|can\ i)\ help(?:\ you)?\ with)?(?:\ today)?
    | (?:please\ )?let\ (?:me|us)\ know\ if\ you\ (?:have|need)
      \ (?:anything\ else|(?:any\ )?(?:other\ |more\ |further\ )?(?:questions|help))
    | (?:if\ you\ have\ any\ (?:other\ |more\ |further\ )?questions,\ )?
      (?:please\ )?(?:feel\ free\ to\ (?:ask|reach\ out)|let\ (?:me|us)\ know)
    )[.,!?]*""",
    _FLAGS,
)
_OPENING = regex.compile(rf"^\s*+{_GREETING}[,!]\s", _FLAGS)
_CONSENT = regex.compile(r"^\s*+(?:sure|certainly|of\ course|absolutely)[,.!]\s++(?=\S)", _FLAGS)
_SIGN_OFF = regex.compile(
    rf"""\n(?:(?:best|kind|warm)\ regards|regards|sincerely|best|thanks),
    \ ?\r?\n{_NAME}(?:\ {_NAME})?\s*+\Z""",
    _FLAGS,
)
_OPEN_QUESTION = regex.compile(
    r"""\s*+(?:(?:can|could)\ you\ )?(?:please\ )?
    (?:what|which|who|when|where|why|how|tell\ me\ (?:about|what|which|when|where|how)
    |explain|describe|list|summari[sz]e)\b[^?.]*+[?.]?\s*+""",
    _FLAGS,
)


def is_courtesy(sentence: str) -> bool:
    return _SENTENCE.fullmatch(sentence) is not None


def is_open(question: str) -> bool:
    """Whether it is one sentence, which a yes or no wouldn't answer."""
    return _OPEN_QUESTION.fullmatch(question) is not None


def without_greetings(output: str, question: str) -> str:
    """A "Sure!" goes too, unless it could be the answer."""
    output = _SIGN_OFF.sub("", _OPENING.sub("", output))
    if not question or is_open(question):
        return _CONSENT.sub("", output)
    return output
