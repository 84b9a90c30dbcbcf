"""Real PNG files, made without an imaging library."""

import random
import struct
import zlib
from base64 import b64encode


def png(seed=0, side=8):
    """Of noise, so that a large one doesn't compress."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def base64(data):
    return b64encode(data).decode()


def data_url(data):
    return f"data:image/png;base64,{base64(data)}"


def sent(messages):
    """The base64 or URL of each picture in a prompt."""
    blocks = [block for message in messages for block in message.content_blocks]
    return [block.get("base64") or block["url"] for block in blocks if block["type"] == "image"]
