"""Keeping keys and passwords out of messages, records and child processes."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH(?!OR)", re.IGNORECASE)
_SECRET_SHAPES = re.compile(
    r"(?P<before>://[^/:@\s]*:)[^\s]*(?=@)"
    r"|(?P<label>\bBearer |\b(?:password|api[_-]?key|key|token)=)[^\s&'\"]+"
    r"|\bsk-[\w*.-]{8,}",
    re.IGNORECASE,
)


def is_secret(variable: str) -> bool:
    """Whether an environment variable's name suggests that it holds a secret."""
    return bool(_SECRET_NAME.search(variable))


def redact(text: str, *secrets: str) -> str:
    """Mask the given secrets, those in the environment, and whatever looks like one."""
    known = [*secrets, *(value for name, value in os.environ.items() if is_secret(name))]
    for secret in known:
        if len(secret) >= 8:
            text = text.replace(secret, "***")
    return _SECRET_SHAPES.sub(lambda hit: (hit["before"] or hit["label"] or "") + "***", text)
