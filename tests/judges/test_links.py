import pytest

from jurygraph.judges import FileContent, FileExists, workspace_tools

DETOURS = ["", "loop/../", "ping/../", "absent/../", "dangling/../", "plain.txt/../", "src/../"]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    for name in ("../outside.txt", ".env", ".git/config"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("hunter2")
    (root / "src").mkdir()
    (root / "plain.txt").write_text("plain")
    links = {"loop": "loop", "ping": "pong", "pong": "ping", "dangling": "absent"}
    links |= {"out": "../outside.txt", "up": "..", "notes": ".env", "history": ".git"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


@pytest.mark.parametrize("detour", DETOURS)
@pytest.mark.parametrize("target", ["out", "up/outside.txt", "notes", "history/config"])
def test_no_link_leads_a_judge_to_an_outside_or_withheld_file(root, detour, target):
    (root / "README.md").symlink_to(detour + target)
    for judge in (
        FileExists("README.md"),
        FileContent("README.md", contains="hunter"),
        FileContent("README.md", contains="TODO", negate=True),
        FileContent("README.md", equals="A title"),
    ):
        judgment = judge.vote({"output": "", "workspace": root})
        assert judgment.status == "fail"
        assert "hunter2" not in judgment.reasoning


@pytest.mark.parametrize("detour", DETOURS)
@pytest.mark.parametrize("target", ["out", "up", "notes", "history"])
def test_no_link_leads_a_tool_to_an_outside_or_withheld_file(root, detour, target):
    (root / "README.md").symlink_to(detour + target)
    list_files, read_file, search_files = workspace_tools(root)
    assert list_files.invoke({}) == "plain.txt\nsrc/"
    for path in (".", "README.md", detour + target):
        assert "hunter2" not in read_file.invoke({"path": path})
        assert "hunter2" not in search_files.invoke({"text": "hunter", "path": path})
        assert not {"outside.txt", "config"} & {*list_files.invoke({"path": path}).split("/")}


@pytest.mark.parametrize("detour", DETOURS[1:-1])
def test_a_link_that_no_program_could_open_is_no_file(root, detour):
    (root / "README.md").symlink_to(detour + "plain.txt")
    assert FileExists("README.md").vote({"output": "", "workspace": root}).status == "fail"


def test_a_judge_reads_a_private_file_that_its_user_names(root):
    for judge in (FileExists([".env", ".git/config"]), FileContent(".env", contains="hunter")):
        assert judge.vote({"output": "", "workspace": root}).passed


@pytest.mark.parametrize("target", [".env", ".git/config"])
def test_a_hard_link_to_a_withheld_file_is_withheld(root, target):
    (root / "README.md").hardlink_to(root / target)
    (root / "twin.txt").hardlink_to(root / "plain.txt")
    case = {"output": "", "workspace": root}
    _, read_file, search_files = workspace_tools(root)
    assert "withheld" in read_file.invoke({"path": "README.md"})
    assert "hunter2" not in search_files.invoke({"text": "hunter"})
    assert FileContent("README.md", contains="hunter").vote(case).status == "fail"
    assert FileContent(target, contains="hunter").vote(case).passed
    assert FileContent("twin.txt", equals="plain").vote(case).passed
