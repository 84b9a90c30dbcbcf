"""What users install: `pytest -m packaging`."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).resolve().parent.parent
UV = (sys.executable, "-m", "uv")
JURY = "type: jury\njudges: [{type: contains, text: Paris}]\n"


def run(*command, cwd):
    # With a PYTHONPATH, the checkout could stand in for what was installed.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*UV, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_the_whole_package_and_its_licence_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    files = [path for path in (ROOT / "jurygraph").rglob("*.*") if path.suffix != ".pyc"]
    assert names - metadata == {path.relative_to(ROOT).as_posix() for path in files}
    assert "jurygraph/py.typed" in names
    assert any(name.endswith("/licenses/LICENSE") for name in metadata)


def test_the_changelog_has_the_wheels_version(wheel):
    versions = re.findall(r"(?m)^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))
    assert wheel.name == f"jurygraph-{versions[0]}-py3-none-any.whl"


def test_a_wheel_and_a_git_url_each_install_a_command_that_judges(wheel, tmp_path):
    # uv fills the environment from the wheel's metadata; pip then installs from git into it.
    run(*UV, "venv", "--seed", "--python", sys.executable, "env", cwd=tmp_path)
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/jurygraph"
    installs = [
        [*UV, "pip", "install", "--python", python, wheel],
        [python, "-m", "pip", "install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"],
    ]
    for number, install in enumerate(installs):
        run(*install, cwd=tmp_path)
        run(command, "init", str(number), cwd=tmp_path)
        folder = tmp_path / str(number)
        assert "Model calls a case" in run(command, "plan", "jury.yaml", cwd=folder)
        (folder / "plain.yaml").write_text(JURY)
        (folder / "cases.csv").write_text("answer\nParis.\nLyon.\n")
        printed = run(command, "judge", "plain.yaml", "cases.csv", "--report", "r.html", cwd=folder)
        assert "2 judged (1 passed, 1 failed), of 2" in printed
        assert "Lyon." in (folder / "r.html").read_text()
