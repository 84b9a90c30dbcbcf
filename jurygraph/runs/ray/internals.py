"""What Ray has no public switch for. Every private name of Ray's that we use is here.

Each has a canary in `tests/runs/test_ray_internals.py`, and `pyproject.toml` allows only the Ray
that they were checked with. Should a name go all the same, this fails before Ray starts.
"""

import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager


def hiding_the_command_line() -> AbstractContextManager[None]:
    """Around `ray.init`, which would record it with the job. It may hold the store's password."""
    return _replacing("ray._private.utils", "get_entrypoint_name", lambda: "jurygraph")


def sending_notices_to(log: Callable[[str], None]) -> AbstractContextManager[None]:
    """Whatever it is told, Ray prints notices such as a worker's death among our results."""

    def note(notice: Mapping[str, list[str]], ignore_prefix: bool) -> None:
        log(" ".join(notice["lines"]))

    return _replacing("ray._private.worker", "print_to_stdstream", note)


@contextmanager
def keeping_to_this_machine() -> Iterator[None]:
    """Around the `ray.init` that starts a local Ray, whose processes inherit the variables."""
    with (
        _setting_variable("RAY_USAGE_STATS_ENABLED", "0"),
        # Otherwise Ray swaps 127.0.0.1 for the address that routes to a public DNS server. This
        # process read the variable when Ray was imported, which may have been long before.
        _setting_variable("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
        _replacing("ray._private.ray_constants", "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this server probes cloud metadata.
        _replacing("ray._private.node:Node", "start_api_server", lambda *_, **__: None),
    ):
        yield


@contextmanager
def keeping_variable(name: str) -> Iterator[None]:
    """Afterwards, this environment variable is as it was."""
    before = os.environ.get(name)
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before


@contextmanager
def _setting_variable(name: str, value: str) -> Iterator[None]:
    with keeping_variable(name):
        os.environ[name] = value
        yield


@contextmanager
def _replacing(owner_name: str, attribute: str, replacement: object) -> Iterator[None]:
    owner = pkgutil.resolve_name(owner_name)
    original = getattr(owner, attribute)
    setattr(owner, attribute, replacement)
    try:
        yield
    finally:
        setattr(owner, attribute, original)
