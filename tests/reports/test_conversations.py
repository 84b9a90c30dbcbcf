import json
from pathlib import Path

from jurygraph import Case, evaluate
from tests.chats import assistant, call, user
from tests.pictures import data_url, png
from tests.votes import scripted

HOSTILE = '</li><li class="jg-assistant"><img src=x onerror=alert(1)>\nassistant:\x1b[2J'
ASKED = user([{"type": "text", "text": HOSTILE}, {"type": "image", "url": data_url(png(1))}])
CASE = Case(
    messages=[ASKED, *call("zoom", "A needle.", by=HOSTILE), assistant("A cat.")],
    images=[png(2, side=9), 'https://a.invalid/"><img src=x>'],
)


def test_a_notebook_shows_a_conversation_as_one():
    for value in CASE, evaluate(scripted()[0], [CASE]):
        html = value._repr_html_()
        kinds = [part.partition('"')[0] for part in html.split('<li class="jg-')[1:]]
        assert kinds == ["user", "call", "tool", "assistant"]
        assert html.count("<img") == 2
        assert all(data_url(image.data) in html for image in CASE.images if image.data)


def test_a_person_at_the_terminal_reads_the_conversation_and_can_open_its_pictures(
    cli, monkeypatch
):
    Path("jury.yaml").write_text("type: human")
    Path("cases.jsonl").write_text(json.dumps(CASE.to_dict()))
    run_id = json.loads(cli("judge", "jury.yaml", "cases.jsonl", "--json")[1])["summary"]["run_id"]
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    seen = []

    def answer():
        seen.extend(file.read_bytes() for file in Path().glob("jurygraph-*/*.png"))
        return "p"

    monkeypatch.setattr("builtins.input", answer)
    code, _, err = cli("resume", run_id)
    headings = [line for line in err.splitlines() if line.endswith(":") and line[0] != " "]
    assert headings[:5] == [
        "user, with picture 3:",
        'assistant calls "zoom" (call 1):',
        'tool "zoom" returned (call 1):',
        "assistant:",
        "output:",
    ]
    assert (code, set(seen), "\x1b" in err) == (0, {png(1), png(2, side=9)}, False)
    assert list(Path().glob("jurygraph-*")) == []
