"""Keeping a case's pictures out of its checkpoints, which name them by key.

A thread that is ours alone is resumed without its input. So it keeps each picture once, in a
checkpoint of its own under another namespace, which goes when the thread is deleted.
"""

from langgraph.checkpoint.base import empty_checkpoint

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.images import Image, read_image
from jurygraph.runtime.bridge import sync_or_async
from jurygraph.runtime.checkpoints import Checkpoints


async def images_of(case: Case, thread: Checkpoints | None) -> list[Image]:
    """The case's pictures with their bytes, which the `thread` then has too."""
    images = [await _exchange(each, thread) if thread else each for each in case.images]
    if any(image.is_missing for image in images):
        raise InputError(
            "The case names a picture by its key, but neither this process nor the store has it. "
            "Give the case again with the picture itself."
        )
    return images


async def _exchange(image: Image, thread: Checkpoints) -> Image:
    if not (image.data or image.is_missing):
        return image
    address = thread.address(f"jurygraph_image_{image.key.removeprefix('sha256:')}")
    if saved := await thread.load(address):
        return image if image.data else read_image(saved.checkpoint["channel_values"]["image"])
    if image.data:
        saver, checkpoint = thread.saver, empty_checkpoint()
        versions = {"image": saver.get_next_version(None, None)}
        checkpoint.update({"channel_values": {"image": image.url}, "channel_versions": versions})
        metadata = {"source": "input", "step": -1, "parents": {}}
        await sync_or_async(saver.put, saver.aput, address, checkpoint, metadata, versions)
    return image
