"""A jury on a real model. At 135M it judges at chance, so these check shape and plumbing."""

import shutil
import socket
import subprocess
import sys
import time

import httpx
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from jurygraph import Case, Jury, LLMJudge
from jurygraph.models.local import ChatLocal
from jurygraph.models.local.fetch import fetch

pytestmark = pytest.mark.model

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASE = Case(
    input="When does the shop open?",
    context="The shop opens at 9 am.",
    output="It opens at 9 am.",
)


@pytest.fixture
def embedded():
    return f"local:{SMALL}"


@pytest.fixture
def served(tmp_path):
    program = shutil.which("llama-server")
    if program is None:
        pytest.fail(
            "llama-server isn't on PATH. Install it, and add DIR/bin to PATH: "
            "micromamba create -y -p DIR -c conda-forge llama.cpp"
        )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "server.log"
    command = [program, "-m", fetch(SMALL), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--api-key", "test"]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            deadline = time.monotonic() + 120
            while not healthy(url):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield ChatOpenAI(
                model="small", base_url=f"{url}/v1", api_key="test", temperature=0, max_tokens=300
            )
        finally:
            server.kill()


def healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).status_code == 200
    except httpx.TransportError:
        return False


@pytest.mark.parametrize("route", ["embedded", "served"])
def test_a_jury_on_a_real_model_gives_a_verdict_with_reasons_and_usage(route, request):
    model = request.getfixturevalue(route)
    judges = [LLMJudge(name, model=model) for name in ("groundedness", "relevance")]
    verdict = Jury(judges, strategy="all_must_pass").vote(CASE)

    assert [judgment.judge for judgment in verdict.individual] == ["groundedness", "relevance"]
    for judgment in verdict.individual:
        assert judgment.error is None
        assert judgment.reasoning
        assert judgment.usage.input_tokens > 100
        assert judgment.usage.output_tokens > 5
    assert verdict.passed == all(judgment.passed for judgment in verdict.individual)


def test_the_converted_model_still_makes_sense():
    model = ChatLocal(model=SMALL, temperature=0, max_tokens=30)
    assert "Paris" in model.invoke("What is the capital of France?").text


def test_the_model_calls_a_tool_and_then_answers_from_its_result():
    @tool
    def door_code() -> str:
        """Look up the door code."""
        return "The door code is 4812."

    model = ChatLocal(model=SMALL, temperature=0, max_tokens=60)
    question = HumanMessage("What is the door code?")
    call = model.bind_tools([door_code], tool_choice="any").invoke([question])
    result = door_code.invoke(call.tool_calls[0])
    # With the same call made twice, prose is all that is left to the model.
    answer = model.bind_tools([door_code]).invoke([question, call, result, call, result])
    assert not answer.tool_calls
    assert "4812" in answer.text
    assert "Action" not in answer.text[:6]


def test_a_forked_child_loads_the_model_for_itself(embedded):
    program = f"""
import multiprocessing
from jurygraph import LLMJudge
model = {{"model": "{embedded}", "max_tokens": 8}}
judge = LLMJudge("relevance", model=model, timeout=60, retries=0)
def calls(output):
    return judge.vote({{"input": "When?", "output": output}}).usage.calls
assert calls("At nine.")
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert all(pool.map(calls, ["At ten."]))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)
