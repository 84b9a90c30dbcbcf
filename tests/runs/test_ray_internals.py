"""Canaries for Ray's private names. They read Ray's source, and start nothing.

When one fails on a newer Ray, read what changed before raising the bound in pyproject.toml.
"""

import inspect
import os
import pkgutil
import re
from pathlib import Path

import pytest

from jurygraph.runs.ray import internals

pytestmark = pytest.mark.services


def source(name):
    return inspect.getsource(pkgutil.resolve_name(f"ray._private.{name}"))


def test_the_command_line_reaches_ray_by_one_function():
    assert "entrypoint=ray._private.utils.get_entrypoint_name()" in source("worker:init")
    with internals.hiding_the_command_line():
        assert pkgutil.resolve_name("ray._private.utils:get_entrypoint_name")() == "jurygraph"


def test_notices_are_printed_by_one_function():
    call = r'print_to_stdstream\(\s*\{\s*"lines": [^}]*\},\s*ignore_prefix=False,?\s*\)'
    assert re.search(call, source("worker:listen_error_messages"))
    notices = []
    with internals.sending_notices_to(notices.append):
        printer = pkgutil.resolve_name("ray._private.worker:print_to_stdstream")
        printer({"lines": ["A worker died."]}, ignore_prefix=False)
    assert notices == ["A worker died."]


def test_one_constant_keeps_ray_on_loopback():
    check = r"if not ray_constants.ENABLE_RAY_CLUSTER:\s*(#.*\s*)*return get_localhost_ip\(\)"
    assert re.search(check, source("services:get_node_ip_address"))
    constants = pkgutil.resolve_name("ray._private.ray_constants")
    with internals.keeping_to_this_machine():
        assert constants.ENABLE_RAY_CLUSTER is False
        assert os.environ[constants.ENABLE_RAY_CLUSTERS_ENV_VAR] == "0"


def test_one_method_starts_the_server_that_probes_cloud_metadata():
    starts = "services.start_api_server("
    assert source("node").count(starts) == source("node:Node.start_api_server").count(starts) == 1
    root = Path(pkgutil.resolve_name("ray").__file__).parent
    probe = re.compile(rb"get_cloud_from_metadata_requests|get_cluster_config_to_report")
    probing = {file.name for file in root.rglob("*.py") if probe.search(file.read_bytes())}
    # The definitions, that server, and the launcher of clusters on Azure.
    assert probing == {"usage_lib.py", "usage_stats_head.py", "node_provider.py"}


def test_ray_and_the_environment_are_left_as_they_were():
    def state():
        return dict(os.environ), source("node:Node.start_api_server")

    before = state()
    with internals.keeping_to_this_machine():
        assert state()[1] != before[1]
    assert state() == before
