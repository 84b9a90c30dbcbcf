import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jurygraph import evaluate

# Over a megabyte together, so that some are in memory and most in the temporary file.
CASES = [{"id": str(number), "output": f"{number} " * 9000} for number in range(100)]

FORKING = """
import multiprocessing
from tests.runs.test_shared_results import misread, results_in

results = results_in({out!r})

def read(_):
    return misread(results)

with multiprocessing.get_context("fork").Pool(4) as pool:
    print(sum(pool.map(read, range(4))))
"""


def results_in(out):
    return evaluate(lambda case: True, CASES, out=out)


def misread(results):
    return sum(
        (row.id, row.case.output) != (case["id"], case["output"])
        for _ in range(20)
        for row, case in zip(results, CASES, strict=True)
    )


@pytest.mark.parametrize("place", ["memory", "disk", "disk without pread"])
def test_threads_that_read_at_once_each_get_the_right_rows(place, tmp_path, monkeypatch):
    results = results_in(None if place == "memory" else tmp_path / "r.jsonl")
    if place == "disk without pread":
        monkeypatch.delattr(os, "pread", raising=False)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(misread, [results] * 4)) == 0
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_that_read_at_once_each_get_the_right_rows(tmp_path, pytestconfig):
    command = [sys.executable, "-c", FORKING.format(out=str(tmp_path / "r.jsonl"))]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "0\n"
