"""The graphs under a real `langgraph dev`, which refuses blocking calls on its event loop."""

import json
import os
import re
import socket
import subprocess
import sys
import time

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.graphs.samples import (
    ROOT,
    auditor,
    copy_graphs,
    opinion,
    refund,
    reviewed_agent,
    ruling,
    sample,
    support_agent,
    text_of,
)
from tests.servers import Server

pytestmark = pytest.mark.services

NO_OUTSIDE_CONTACT = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture(scope="module")
def models():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def url(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    copy_graphs(folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    # Nothing else is inherited: a licence key or a collector's address would make it call out.
    inherited = {name: os.environ[name] for name in ("PATH", "LANGGRAPH_STRICT_MSGPACK")}
    model = {"JURYGRAPH_MODEL": "openai:scripted", **models.environment}
    quick = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # plugins slow each `tests` judge
    command = f"-m langgraph_cli dev --host 127.0.0.1 --port {port} --no-browser --no-reload"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *command.split()],
            cwd=folder,
            env={**inherited, **model, **quick, **NO_OUTSIDE_CONTACT, "HOME": str(folder)},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 180
        while not is_up(url):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def client(url):
    with get_sync_client(url=url, api_key=None, timeout=120) as connected:
        yield connected


def is_up(url):
    try:
        return httpx.get(f"{url}/ok").is_success
    except httpx.TransportError:
        return False


def test_every_graph_is_served_with_its_drawing_and_schemas(client):
    named = json.loads((ROOT / "langgraph.json").read_text())["graphs"]
    ids = {each["graph_id"]: each["assistant_id"] for each in client.assistants.search(limit=100)}
    assert sorted(ids) == sorted(named)
    for id in ids.values():
        assert len(client.assistants.get_graph(id, xray=True)["nodes"]) > 3
        schemas = client.assistants.get_schemas(id)
        assert schemas["input_schema"]["properties"].keys() & {"case", "question", "messages"}
        assert schemas["output_schema"]["properties"].keys() & {"verdict", "decision", "reviewed"}


def test_a_jury_streams_its_votes_and_its_verdict(client, models):
    models.script(ruling(False), ruling(True))
    parts = list(
        client.runs.stream(
            None,
            "self_consistency",
            input={"case": sample("self_consistency")["units"]},
            stream_mode=["custom", "values"],
        )
    )
    votes = [part.data.get("status") for part in parts if part.event == "custom"]
    assert sorted(filter(None, votes)) == ["fail", "pass", "pass", "pass"]
    assert (parts[-1].data["passed"], parts[-1].data["verdict"]["usage"]["calls"]) == (True, 4)


def test_judges_build_test_and_read_a_workspace(client, models):
    def reply(request):
        return auditor(request) if request.body.get("tools") else {**ruling(True), "score": 5}

    def votes(graph, name):
        case = {**sample("code_changes")[name], "workspace": f"graphs/projects/{name}"}
        verdict = client.runs.wait(None, graph, input={"case": case})["verdict"]
        return [vote["error"] or vote["status"] for vote in verdict["individual"]]

    models.script(reply)
    assert votes("code_quality", "buggy") == ["pass", "fail", "pass"]
    assert votes("gated_review", "sound") == ["pass", "pass", "pass"]
    assert votes("gated_review", "unsafe") == ["pass", "pass", "fail"]


def test_a_deliberation_decides(client, models):
    models.script(opinion("A Kafka topic"))
    request = json.loads((ROOT / "graphs/design_decision.json").read_text())
    decision = client.runs.wait(None, "design_decision", input=request)["decision"]
    assert (decision["choice"], decision["usage"]["calls"]) == ("A Kafka topic", 7)


def test_an_interrupt_waits_for_a_person_and_no_model_is_asked_again(client, models):
    models.script(ruling(True), ruling(False), ruling(False), opinion("fail") | {"scores": [4]})
    thread = client.threads.create()["thread_id"]
    paused = client.runs.wait(thread, "ladder", input={"case": sample("ladder")["overstated"]})
    [question] = paused["__interrupt__"]
    assert [vote["judge"] for vote in question["value"]["votes"]] == [
        "checks",
        "panel",
        "deliberation",
    ]
    assert client.threads.get(thread)["status"] == "interrupted"

    asked = len(models.requests)
    answer = {question["id"]: {"passed": True, "reasoning": "Support always gives it."}}
    verdict = client.runs.wait(thread, "ladder", command={"resume": answer})["verdict"]
    assert (verdict["status"], verdict["decided_by"]) == ("pass", "person")
    assert (verdict["usage"]["calls"], len(models.requests)) == (11, asked)


def test_an_agents_rejected_draft_stays_out_of_its_messages(client, models):
    models.script(*reviewed_agent())
    question = {"role": "user", "content": "When will order 5521 arrive?"}
    state = client.runs.wait(None, "reviewed_agent", input={"messages": [question]})
    assert state["reviewed"]["outcome"] == "approved"
    assert "will arrive tomorrow" in text_of(models.requests[-3])
    said = [each["content"] for each in state["messages"] if each["type"] == "ai"]
    assert list(filter(None, said)) == ["It shipped on Monday, with no delivery date yet."]


def test_a_large_refund_is_paid_only_once_a_person_has_passed_it(client, models):
    models.script(
        support_agent(refund("5522"), "You get a voucher.", "Done.", objects_to="voucher")
    )
    thread = client.threads.create()["thread_id"]
    asked = {"messages": [{"role": "user", "content": "Order 5522 is damaged."}]}
    paused = client.runs.wait(thread, "support_agent", input=asked)
    [question] = paused["__interrupt__"]
    assert question["value"]["text"] == "Pay this refund?"
    assert [each["type"] for each in paused["messages"]] == ["human", "ai"]

    state = client.runs.wait(thread, "support_agent", command={"resume": {question["id"]: "yes"}})
    assert [each["content"] for each in state["messages"][2:]] == ["Refunded 140 euros.", "Done."]
    assert state["reviewed"]["outcome"] == "approved"


def test_the_example_in_the_docs_runs(url, models, capsys):
    models.script(ruling(True), ruling(False), ruling(False), opinion("fail") | {"scores": [4]})
    page = (ROOT / "docs/reference/graphs.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {}
    exec(example.replace("http://127.0.0.1:2024", url), names)
    names["client"].close()
    assert capsys.readouterr().out == "fail person\n"
