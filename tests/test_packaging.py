import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).resolve().parent.parent
JURY = "type: jury\njudges: [{type: contains, text: Paris}]\n"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_each_install_one_package_that_judges(tmp_path):
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"jurygraph"}
    assert "jurygraph/py.typed" in names

    # uv fills the environment from the wheel's metadata; pip then installs from git into it.
    run(
        sys.executable,
        "-m",
        "uv",
        "venv",
        "--seed",
        "--python",
        sys.executable,
        "env",
        cwd=tmp_path,
    )
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/jurygraph"
    installs = [
        [sys.executable, "-m", "uv", "pip", "install", "--python", python, wheel],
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
