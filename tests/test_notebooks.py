"""The notebooks, each run in a real kernel: `pytest -m notebooks`.

To refresh the outputs that they keep: `python -m tests.test_notebooks`.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from jurygraph.models.local.classifier_files import fetch
from tests.servers import Reply

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def execute(path, scratch, model=None, **variables):
    """The notebook after a run in `scratch`/work, which is also its folder for temporary files."""
    import nbformat
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    if model:
        [cell] = [cell for cell in notebook.cells if re.search(r"(?m)^MODEL = ", cell.source)]
        cell.source = re.sub(r"(?m)^MODEL = .*", f"MODEL = {model!r}", cell.source)
    for cell in notebook.cells:
        if named := re.search(r'(?m)^CLASSIFIER = "(.+)"', cell.source):
            fetch(named[1])  # or a first run would also print its download
    work = scratch / "work"
    work.mkdir()
    shutil.copy(FOLDER / "scripted.py", work)
    variables |= {"TMPDIR": str(work), "IPYTHONDIR": str(scratch / "ipython")}
    # Unless the library sets this one itself, onnxruntime reports its use and leaves a file.
    inherited = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    with TemporaryDirectory() as sockets:  # `scratch` can be too long for a socket's name
        kernel = AsyncKernelManager(
            # With no folders to search, the kernel is this interpreter, whatever the user has.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            **({"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}),
        )
        client = NotebookClient(notebook, km=kernel, timeout=300, record_timing=False)
        client.coalesce_streams = True
        client.execute(cwd=work, env=inherited | variables, cleanup_kc=True)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


def shown(notebook):
    """Without a display's plain form, whose last digits of a score can differ by processor."""
    return [out.get("text") or out["data"]["text/html"] for out in outputs(notebook)]


def hosted_reply(request):
    """Fits every request, and disagrees with the script wherever it can."""
    last = request.body["messages"][-1]
    if last["role"] == "user" and "Please refund" in last["content"] and not request.has_schema:
        return Reply(tools={"refund": {"amount": 60}})
    return (
        dict.fromkeys(["reasoning", "steelman", "rebuttal", "would_change"], "Hosted reply.")
        | {"verdict": "fail", "choice": "Ship today", "confidence": 90, "grade": "D"}
        | {"scores": [1, 1], "arguments": ["One.", "Two."], "reasons": ["Hosted reply."]}
    )


@pytest.mark.notebooks
@each_notebook
def test_a_notebook_prints_what_it_keeps_and_leaves_no_file(path, tmp_path):
    import nbformat

    notebook, kept = execute(path, tmp_path), nbformat.read(path, as_version=4)
    assert [output for output in outputs(notebook) if output.get("name") == "stderr"] == []
    assert shown(notebook) == shown(kept)
    assert any("data" in output for output in outputs(notebook))
    assert {file.name for file in (tmp_path / "work").iterdir()} <= {"scripted.py", "__pycache__"}


@pytest.mark.notebooks
@each_notebook
def test_one_changed_line_puts_a_hosted_model_in_a_notebook(path, tmp_path, server):
    server.script(hosted_reply)
    notebook = execute(path, tmp_path, "openai:test-model", **server.environment)
    stated = re.search(r"A run makes (?:about )?(\d+)", path.read_text(encoding="utf-8"))
    assert len(server.requests) == int(stated[1])
    assert "scripted" not in json.dumps(outputs(notebook)).lower()


@each_notebook
def test_kept_outputs_are_of_one_whole_run_small_and_self_contained(path):
    notebook = json.loads(path.read_bytes())
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert not any(cell["metadata"] for cell in code)
    assert not re.search(r"<script|src=|/(tmp|home|Users)/", json.dumps(outputs(notebook)))
    assert path.stat().st_size < 100_000


@each_notebook
def test_a_notebooks_links_lead_to_files(path):
    cells = json.loads(path.read_bytes())["cells"]
    text = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    links = re.findall(r"\]\(([^)#]+)", text)
    assert "scripted.py" in links
    assert [link for link in links if not (FOLDER / link).is_file()] == []


if __name__ == "__main__":
    import nbformat

    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        with TemporaryDirectory() as scratch:
            nbformat.write(execute(path, Path(scratch)), path)
