"""Pictures, known by their content.

Checkpoints and records name a picture by its key alone. A key turns back into the picture for as
long as anything in this process holds that picture, so whoever runs a graph holds its case's.
"""

import hashlib
import os
import re
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol, runtime_checkable
from weakref import WeakValueDictionary

from pydantic import BaseModel, PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, fix_surrogates

MAX_IMAGES = 100
MAX_IMAGE_BYTES = 20_000_000
"""For all the pictures of a case together."""

# The formats that every provider takes.
_FORMATS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_KEY = re.compile(r"sha256:[0-9a-f]{64}")
_URL = re.compile(r"https?://", re.IGNORECASE)
_NAME = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)\s*$", re.IGNORECASE)
_BASE64 = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR")
"""How each of the formats begins in base64."""
_LONGEST_URL = 8_000
_BY_KEY = "pictures by key"

_held: WeakValueDictionary[str, "Image"] = WeakValueDictionary()
_holding = threading.Lock()


@runtime_checkable
class Drawable(Protocol):
    """Such as Pillow's images, which Hugging Face's data sets hand out."""

    def _repr_png_(self) -> object: ...


@dataclass(frozen=True)
class Image:
    """One picture. Its `key` is a hash of its `data`, or else its URL, which we never fetch."""

    key: str
    data: bytes | None = field(default=None, compare=False, repr=False)
    mime_type: str | None = field(default=None, compare=False)

    @property
    def url(self) -> str:
        """A `data:` URL, or the URL that was given."""
        if self.data is None:
            return self.key
        return f"data:{self.mime_type};base64,{b64encode(self.data).decode()}"

    @property
    def is_missing(self) -> bool:
        """Whether all that this process has of it is its hash."""
        return self.data is None and not _URL.match(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return read_image, (self.data or self.key,)


def read_image(given: object, folder: Path | None = None) -> Image:
    """From bytes, a URL, a key or a path. With a `folder`, a path starts there and stays inside."""
    while isinstance(given, Mapping) and (inside := _inside(given)):
        given = inside
    if isinstance(given, Drawable):
        given = given._repr_png_()
    if isinstance(given, Image):
        return given if given.data else read_image(given.key)
    if isinstance(given, bytes | bytearray | memoryview):
        return _from_bytes(bytes(given), "The picture")
    if isinstance(given, os.PathLike):
        return _from_file(Path(given), folder)
    if not isinstance(given, str):
        raise InputError(f"{given!r:.60} is not a picture. Give a path, a URL or bytes.")
    given = given.strip()
    if given.startswith(("data:", *_BASE64)):
        return _from_base64(given.rpartition(",")[2])
    if is_address(given):
        if len(given) > _LONGEST_URL:
            raise InputError(
                f"A picture's URL has over {_LONGEST_URL:,} characters. Give its bytes."
            )
        return _held.get(given) or Image(fix_surrogates(given))
    return _from_file(Path(given), folder)


def _inside(holder: Mapping[str, object]) -> object:
    """The picture in a content block, or in a cell of one of Hugging Face's data sets."""
    keys = ("bytes", "base64", "url", "image_url", "source", "data", "image", "inline_data", "path")
    return next(filter(None, map(holder.get, keys)), None)


def is_address(text: str) -> bool:
    """Whether it is a URL, a key or base64, and so no path."""
    return bool(text.startswith(("data:", *_BASE64)) or _URL.match(text) or _KEY.fullmatch(text))


def looks_like_image(value: object) -> bool:
    if isinstance(value, Mapping):
        return looks_like_image(_inside(value))
    if isinstance(value, str):
        return is_address(value.strip()) or bool(_NAME.search(value[-20:]))
    return isinstance(value, bytes | Image | os.PathLike | Drawable)


def _from_base64(text: str) -> Image:
    _check_bytes(len(text) * 3 // 4 - 2, "The picture")
    try:
        return _from_bytes(b64decode("".join(text.split()), validate=True), "The picture")
    except InputError:
        raise
    except ValueError:
        raise InputError("The picture's base64 is damaged. Encode it again.") from None


def is_embedded(source: object) -> bool:
    """Whether it is a picture itself or its URL, as a message may hold."""
    if isinstance(source, Mapping):
        return is_embedded(_inside(source))
    return isinstance(source, bytes) or (isinstance(source, str) and is_address(source))


def read_embedded(source: object) -> Image:
    """A message is somebody else's words, so it can't name a file."""
    if is_embedded(source):
        return read_image(source)
    while isinstance(source, Mapping):
        source = _inside(source)
    raise InputError(
        f"A picture in a message is PNG, JPEG, GIF or WebP in base64, or an http(s) URL, not "
        f"{source!r:.60}. Give a file in the case's `images`."
    )


def _from_file(path: Path, folder: Path | None) -> Image:
    name = f"The picture {str(path)!r:.200}"
    try:
        file = (folder / path if folder else path.expanduser()).resolve(strict=True)
        is_inside = folder is None or file.is_relative_to(folder.resolve())
        if is_inside and file.is_file():
            _check_bytes(file.stat().st_size, name)
            return _from_bytes(file.read_bytes(), name)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError) as error:  # also a loop of links, or a NUL
        cause = getattr(error, "strerror", None) or error
        start = folder or Path.cwd()
        raise InputError(f"{name} can't be read ({cause}). Its path starts at {start}.") from None
    if not is_inside:
        raise InputError(f"{name} is outside {folder}. Move it into that folder.")
    raise InputError(f"{name} is not a file. Give the path of one.")


def _from_bytes(data: bytes, name: str) -> Image:
    _check_bytes(len(data), name)
    for mime_type, start in _FORMATS.items():
        if re.match(start, data, re.DOTALL):
            image = Image(f"sha256:{hashlib.sha256(data).hexdigest()}", data, mime_type)
            with _holding:
                return _held.setdefault(image.key, image)
    raise InputError(f"{name} is not a PNG, JPEG, GIF or WebP file. Convert it to one of those.")


def _check_bytes(size: int, name: str) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(
            f"{name} has {size:,} bytes, and a case's pictures may have 20 MB together. "
            "Scale down, or leave some out."
        )


def check_limits(images: Iterable[Image]) -> None:
    sizes = [len(image.data or b"") for image in images]
    if len(sizes) > MAX_IMAGES:
        raise InputError(f"A case has at most {MAX_IMAGES} pictures. Leave some out.")
    _check_bytes(sum(sizes), "The set of pictures")


def by_key(value: BaseModel, **options: Any) -> Json:
    """A value as plain JSON, like `to_dict`, but without its pictures' bytes."""
    return value.model_dump(mode="json", context=_BY_KEY, **options)


def _written(image: Image, info: SerializationInfo) -> str:
    return image.key if info.context == _BY_KEY else image.url


ImageField = Annotated[
    Image,
    PlainValidator(lambda given: read_image(given)),
    PlainSerializer(_written, return_type=str),
    WithJsonSchema({"type": "string"}),
]
