"""Putting untrusted text into a prompt."""

import re
from collections.abc import Mapping

from jurygraph.core.values import digest


def sections(texts: Mapping[str, str | None]) -> str:
    """Each text, byte for byte, between tags that bear its name. None is left out.

    If a text holds anything like one of these tags, all tags get a suffix that is a hash of the
    texts. No text can contain its own hash, and unlike a random suffix it keeps caches working.
    """
    present = {name: text for name, text in texts.items() if text is not None}
    lookalike = re.compile(rf"<[\s/]*({'|'.join(map(re.escape, texts))})", re.IGNORECASE)
    risky = any(lookalike.search(text) for text in present.values())
    suffix = f"-{digest(present)[:16]}" if risky else ""
    return "\n".join(
        f"<{name}{suffix}>\n{text}\n</{name}{suffix}>" for name, text in present.items()
    )
