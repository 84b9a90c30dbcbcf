import shutil

import pytest

from tests.release_0_2 import jobs


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(jobs.FIXTURES, tmp_path, dirs_exist_ok=True))
    jobs.RAN.clear()


@pytest.fixture
def models():
    return jobs.Models()
