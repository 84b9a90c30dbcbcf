"""A loaded entailment classifier: one a process, which scores all its callers' texts in batches."""

import json
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jurygraph.core.errors import SetupError
from jurygraph.core.forking import in_each_child, inherited
from jurygraph.models.local.classifier_files import fetch

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_TOKENS = 512
_BATCH_TOKENS = 320
"""A larger batch is no faster on a processor, and work can be stopped only between batches."""

_classifiers: dict[Path, "Classifier"] = {}
_loading: dict[str, threading.Lock] = {}


class Classifier:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        # By default its threads spin while they wait, which takes the cores from all other work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            whole = {"truncation": None, "padding": None}
            settings = json.loads((folder / "tokenizer.json").read_bytes()) | whole
            made: Any = Tokenizer.from_str(json.dumps(settings))
            # Version 1 compiles first. An app that has `transformers` is held to an older one.
            self._tokenizer = made.compile() if hasattr(made, "compile") else made
            self._session = onnxruntime.InferenceSession(
                folder / "model.onnx", options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's have no common class
            raise SetupError(
                f"The classifier in {folder} can't be loaded: {error!s:.200} Is there memory "
                "enough? If it is damaged, delete that folder, and it will be fetched again."
            ) from error
        self._start, self._end, self._unknown = map(
            self._tokenizer.token_to_id, ("[CLS]", "[SEP]", "[UNK]")
        )
        self._control = {token["id"] for token in settings["added_tokens"] if token["special"]}
        self._heads = self._session.get_inputs()[2].shape[1]
        self._waiting: deque[tuple[list[Any], Future[float | None]]] = deque()
        # Its thread is joined at exit: one that is left in native code would abort the process.
        self._worker = ThreadPoolExecutor(1, "jurygraph-classifier")

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Future[float | None]]:
        """For each passage and claim, the chance that the claim follows. None if they don't fit.

        A future that is cancelled before its turn costs nothing.
        """
        chances: list[Future[float | None]] = [Future() for _ in pairs]
        for (passage, claim), chance in zip(pairs, chances, strict=True):
            ids = [self._start, *self._ids(passage), self._end, *self._ids(claim), self._end]
            if len(ids) > _MOST_TOKENS:
                chance.set_result(None)
            else:
                self._waiting.append((ids, chance))
        self._worker.submit(self._work)
        return chances

    def _ids(self, text: str) -> list[Any]:
        """Even when told not to, the tokenizer makes a control token of a written `[SEP]`."""
        tokens = self._tokenizer.encode(text, add_special_tokens=False)
        return [self._unknown if at in self._control else at for at in tokens.ids]

    def _work(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            try:
                scores = self._run([ids for ids, _ in batch]) if batch else []
            except Exception as error:
                for _, chance in batch:
                    chance.set_exception(error)
            else:
                for (_, chance), score in zip(batch, scores, strict=True):
                    chance.set_result(score)

    def _next_batch(self) -> list[tuple[list[Any], Future[float | None]]]:
        batch: list[tuple[list[Any], Future[float | None]]] = []
        longest = 0
        while self._waiting:
            ids, chance = self._waiting[0]
            if batch and max(longest, len(ids)) * (len(batch) + 1) > _BATCH_TOKENS:
                break
            self._waiting.popleft()
            if chance.set_running_or_notify_cancel():
                batch.append((ids, chance))
                longest = max(longest, len(ids))
        return batch

    def _run(self, texts: list[list[Any]]) -> list[float]:
        import numpy as np

        size, length = len(texts), max(map(len, texts))
        ids = np.zeros((size, length), np.int64)
        padding = np.full((size, 1, 1, length), -1e30, np.float32)
        for row, text in enumerate(texts):
            ids[row, : len(text)] = text
            padding[row, ..., : len(text)] = 0
        distances = np.tile(_distances(length), (size, self._heads, 1, 1))
        [chances] = self._session.run(
            None, {"ids": ids, "padding": padding, "distances": distances}
        )
        if not np.isfinite(chances).all():
            raise SetupError("The classifier gives no numbers, so its weights are damaged.")
        return [float(chance) for chance in chances]


def _distances(length: int) -> "NDArray[Any]":
    """DeBERTa-v3 has a row for each distance up to 128, and 127 more on a log scale up to 511."""
    import numpy as np

    apart = np.subtract.outer(np.arange(length), np.arange(length))
    far = 128 + np.ceil(127 * np.log(np.maximum(abs(apart), 128) / 128) / np.log(511 / 128))
    rows = 256 + np.where(abs(apart) <= 128, apart, np.sign(apart) * far)
    return rows.clip(0, 511).astype(np.int64)


def load(model: str) -> Classifier:
    """The classifier for `model`, fetched and loaded at the first call."""
    with _loading.setdefault(model, threading.Lock()):
        folder = fetch(model)
        if folder not in _classifiers:
            with ThreadPoolExecutor(1) as apart:  # where Ctrl-C can't leave it half made
                apart.submit(lambda: _classifiers.update({folder: Classifier(folder)})).result()
        return _classifiers[folder]


@in_each_child
def _forget() -> None:
    inherited.extend(_classifiers.values())  # their threads are gone, so they would never answer
    _classifiers.clear()
    _loading.clear()
