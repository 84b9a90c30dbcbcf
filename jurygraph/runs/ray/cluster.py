"""Joining a Ray cluster, or starting a local Ray that keeps to this machine."""

import asyncio
import logging
import os
import socket
import warnings
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from jurygraph.core.errors import InputError, SetupError
from jurygraph.core.redact import redact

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
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    try:
        # Whatever it is told, Ray prints notices such as a worker's death among our results.
        _while_connected.enter_context(patch("ray._private.worker.print_to_stdstream", _note))
        # Ray would record our command line, which may hold the store's password.
        with patch("ray._private.utils.get_entrypoint_name", lambda: "jurygraph"):
            if address == "local":
                _start(workers, quiet)
            else:
                _knock(address)
                ray.init(address, **quiet)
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


def _start(workers: int | None, options: dict[str, Any]) -> None:
    """Ray has no public switches for these. Should a name go, `patch` fails before Ray starts."""
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, environment),
        # Otherwise Ray swaps 127.0.0.1 for the address that routes to a public DNS server.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this server probes cloud metadata.
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        ray.init(
            "local",
            num_cpus=workers,
            resources={"TPU": 0},  # a TPU would be looked up in cloud metadata too
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            **options,
        )


def _knock(address: str) -> None:
    """Fail at once where nothing listens. Ray itself would keep trying for minutes."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()


def _note(notice: dict[str, Any], **_: Any) -> None:
    _log.info("Ray: %s", redact(" ".join(notice["lines"])))


def _shut_down() -> None:
    # Ray leaves files of its own open.
    with _while_connected, warnings.catch_warnings(action="ignore", category=ResourceWarning):
        ray.shutdown()
