"""The pictures of stored runs. Each is kept once, under its key, while any run names it."""

from collections.abc import Iterable

from jurygraph.core.images import Image, read_image
from jurygraph.storage.backends import Backend
from jurygraph.storage.records import IMAGES, Records


class StoredImages:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._records = backend, Records(backend, IMAGES)

    def keep(self, keys: Iterable[str]) -> None:
        """Keep those of these pictures that this process has."""
        for image in map(read_image, keys):
            if image.data:
                self._backend.call(self._records.put_first, image.key, image.url)

    def load(self, keys: Iterable[str]) -> list[Image]:
        """The pictures, which their keys stand for as long as the caller holds this list."""
        images = list(map(read_image, keys))
        for at, image in enumerate(images):
            if image.is_missing and (url := self._backend.call(self._records.get, image.key)):
                images[at] = read_image(url)
        return images

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._backend.call(self._backend.delete, IMAGES, key)
