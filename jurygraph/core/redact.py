"""Keeping keys and passwords out of messages, records and child processes."""

import os
import re
from functools import lru_cache

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH(?!OR)", re.IGNORECASE)
# A word up to its last @. Searching from each "://" for an @ instead would be quadratic.
_BEFORE_HOST = re.compile(r"(?<!\S)\S*(?=@)")
_USER = re.compile(r"://[^/:@]*:")
_KEYS = re.compile(
    r"(?P<label>\bBearer |\b(?:password|api[_-]?key|key|token)=)[^\s&'\"]+"
    r"|\bsk-[\w*.-]{8,}",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def is_secret(variable: str) -> bool:
    """Whether an environment variable's name suggests that it holds a secret."""
    return bool(_SECRET_NAME.search(variable))


def redact(text: str, *secrets: str) -> str:
    """Mask the given secrets, those in the environment, and whatever looks like one."""
    # Not `items()`, which decodes every value: this runs for each model call.
    known = [*secrets, *(os.environ.get(name, "") for name in os.environ if is_secret(name))]
    for secret in known:
        if len(secret) >= 8:
            text = text.replace(secret, "***")
    text = _BEFORE_HOST.sub(_without_password, text)
    return _KEYS.sub(r"\g<label>***", text)


def _without_password(word: re.Match[str]) -> str:
    user = _USER.search(word[0])
    return word[0] if user is None else f"{word[0][: user.end()]}***"
