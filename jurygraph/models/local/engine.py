"""A loaded model: one a process, working on one request at a time."""

import atexit
import os
import secrets
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from jurygraph.core.errors import SetupError, require
from jurygraph.core.forking import in_each_child, inherited
from jurygraph.models.local.fetch import fetch, locate

Event = dict[str, Any] | Exception | None
"""A chunk of a reply as llama.cpp streams it, a fault, or None at the end."""

_engines: dict[tuple[str, int], "Engine"] = {}
_loading = threading.Lock()
_closing = threading.Event()


class Engine:
    """llama.cpp's server, called directly."""

    def __init__(self, llama: ModuleType, path: Path, context: int) -> None:
        params = llama.CommonParams()
        params.model.path = str(path)
        params.n_ctx = context
        params.verbosity = -1
        params.warmup = False
        # A request can be stopped only between batches, so they are short.
        params.n_batch = params.n_ubatch = 64
        # Without this, a judge whose prompt resembles the last one overwrites it in the slot.
        # With it, every prompt is set aside in RAM, and the best match is brought back.
        params.slot_prompt_similarity = 0.0
        params.cache_ram_mib = 1024
        params.force_pure_content_parser = True
        params.prefill_assistant = False
        # The server opens a loopback port, though we never use it.
        params.ui = False
        params.api_keys = [secrets.token_hex(16)]
        params.n_threads_http = 1
        for cpu in (params.cpuparams, params.cpuparams_batch):
            cpu.poll = 0
        try:
            self._server = llama.Server(params)
        except RuntimeError as error:
            raise SetupError(
                f"llama.cpp can't load {path}. Is it a whole GGUF file of a chat model, and is "
                "there memory enough? If it is damaged, delete it and fetch it again."
            ) from error
        # A server that is freed before its loop has started waits for ever. A reply proves it has.
        self._server.handle_completions({"prompt": "a", "n_predict": 1})
        self._turn = threading.Lock()
        self._asked: set[int] = set()

    def start(self, request: dict[str, Any], emit: Callable[[Event], object]) -> Callable[[], None]:
        """Answer on a thread of its own, so that the caller stays free to be interrupted.

        Returns the function that stops the work.
        """
        stopped = threading.Event()

        def forward(chunk: Event) -> bool:
            if stopped.is_set() or _closing.is_set():
                return True
            emit(chunk)
            return False

        def work() -> None:
            try:
                with self._turn:
                    if not stopped.is_set() and not _closing.is_set():
                        self._server.handle_chat_completions(request, forward)
            except Exception as error:
                forward(error)
            finally:
                forward(None)

        threading.Thread(target=work, name="jurygraph-local", daemon=True).start()
        return stopped.set

    def asked_before(self, prompt: str) -> bool:
        """Whether this very prompt has come before; it is remembered from now on."""
        known = hash(prompt) in self._asked
        self._asked.add(hash(prompt))
        return known

    def close(self) -> None:
        """Wait for the running request to stop, and free the model."""
        with self._turn:
            del self._server


def load(model: str, context: int) -> Engine:
    """The engine for `model`, fetched and loaded at the first call."""
    key = (model, context)
    if key not in _engines:
        with _loading:
            if key not in _engines:
                llama = _import_llama()  # first: nobody should download 3 GB to learn it's missing
                path = fetch(model)
                with ThreadPoolExecutor(1) as apart:  # where Ctrl-C can't leave it half made
                    apart.submit(
                        lambda: _engines.update({key: Engine(llama, path, context)})
                    ).result()
    return _engines[key]


def needs_download(model: str) -> bool:
    """Whether `load` would go to the network. It raises what `load` would before that."""
    _import_llama()
    return not os.path.exists(locate(model)[0])  # noqa: PTH110


def _import_llama() -> ModuleType:
    # OpenMP reads this once, as it loads. By default its threads spin while they wait for each
    # other, which is ruinous as soon as another program wants a core. No call sets it instead.
    ours = "xllamacpp" not in sys.modules and "GOMP_SPINCOUNT" not in os.environ
    if ours:
        os.environ["GOMP_SPINCOUNT"] = "3000"
    try:
        return require("xllamacpp", "local")
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]


@in_each_child
def _forget() -> None:
    inherited.extend(_engines.values())  # their threads are gone, so they would never answer
    _engines.clear()


@atexit.register
def _close() -> None:
    # A native thread that calls into an interpreter which is shutting down aborts the process.
    _closing.set()
    while _engines:
        _engines.popitem()[1].close()
