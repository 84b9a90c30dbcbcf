"""Joining a Ray cluster, or starting a local Ray that keeps to this machine."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from urllib.parse import urlsplit

import ray

from jurygraph.core.errors import InputError, SetupError
from jurygraph.core.redact import redact
from jurygraph.core.warning_filters import ignoring_warnings
from jurygraph.runs.ray import internals

# One lasting thread: on Linux, Ray's processes are killed when the thread that started them ends.
_keeper = ThreadPoolExecutor(1, "jurygraph-ray")
_log = logging.getLogger("jurygraph.runs.cluster")
_while_connected = ExitStack()
_runs: set[object] = set()
"""The runs that use a connection which we made. The last one to end closes it."""


@asynccontextmanager
async def connected(address: str | None, workers: int | None) -> AsyncIterator[None]:
    """Be connected to Ray. A connection that the user made is used, and left open."""
    run = object()
    try:
        await asyncio.wrap_future(_keeper.submit(_join, run, address, workers))
        yield
    finally:
        await asyncio.shield(asyncio.wrap_future(_keeper.submit(_leave, run)))


def _join(run: object, address: str | None, workers: int | None) -> None:
    if not ray.is_initialized():
        _connect(address or os.environ.get("RAY_ADDRESS") or "local", workers)
        _runs.add(run)
        return
    if address not in (None, "auto") and address != ray.get_runtime_context().gcs_address:
        raise InputError(
            f"This process is connected to another Ray than {address}. Drop ray_address, or call "
            "ray.shutdown() first."
        )
    if _runs:
        _runs.add(run)


def _leave(run: object) -> None:
    if run in _runs:
        _runs.remove(run)
        if not _runs:
            _shut_down()


def _connect(address: str, workers: int | None) -> None:
    try:
        _while_connected.enter_context(internals.sending_notices_to(_note))
        # Ray points `breakpoint()` at its own debugger.
        with internals.hiding_the_command_line(), internals.keeping_variable("PYTHONBREAKPOINT"):
            if address == "local":
                _start(workers)
            else:
                _check_listening(address)
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        _shut_down()
        cause = redact(" ".join(str(error).split())).rstrip(".")
        if address == "local":
            raise SetupError(
                f"Ray can't be started: {cause:.400}. On a very busy machine it gives up, so try "
                "again. Its logs are in ray/session_latest/logs, in the temporary folder."
            ) from None
        raise SetupError(
            f"The Ray cluster at {redact(address)} can't be joined: {cause:.400}. Check the "
            "address (HOST:PORT of its head) and that it runs, or name none for a local Ray."
        ) from None


def _start(workers: int | None) -> None:
    with internals.keeping_to_this_machine():
        ray.init(
            "local",
            num_cpus=workers,
            resources={"TPU": 0},  # a TPU would be looked up in cloud metadata too
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            log_to_driver=False,
            logging_level=logging.ERROR,
        )


def _check_listening(address: str) -> None:
    """Fail at once where nothing listens. Ray itself would keep trying for minutes."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()


def _note(notice: str) -> None:
    _log.info("Ray: %s", redact(notice))


def _shut_down() -> None:
    # Ray leaves files of its own open.
    with _while_connected, ignoring_warnings(ResourceWarning):
        ray.shutdown()
