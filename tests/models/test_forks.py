"""A forked child never uses its parent's connections."""

import json
import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROGRAM = """
import gc, json, multiprocessing, sys
from langchain.chat_models import init_chat_model
from jurygraph import Jury, LLMJudge, Store

name, location = sys.argv[1:]
own = init_chat_model(name)
def asks_its_own(case):
    return "pass" in own.invoke(case.output).text
jury = Jury([LLMJudge("Even.", model=name), LLMJudge("Even.", model=own), asks_its_own])
store = Store(location)
own_thread = Jury([bool]).compile(store.checkpointer, store=store)

def vote(number):
    case, thread = {"output": f"n={number}"}, {"configurable": {"thread_id": f"t{number}"}}
    assert own_thread.invoke({"case": case}, thread)["passed"]
    return [each.status for each in jury.vote(case, store=store).individual]

first = vote(0)
gc.freeze()
with multiprocessing.get_context("fork").Pool(4) as pool:
    rest = pool.map(vote, range(1, 13), chunksize=1)
print(json.dumps([first, *rest, vote(13), len(store.runs())]))
"""


def number_in(request):
    return int(re.findall(r"n=(\d+)", str(request.body["messages"]))[-1])


def check_a_fork_pool(server, provider, store):
    server.keep_alive = True
    server.script(lambda request: {"verdict": "fail" if number_in(request) % 2 else "pass"})
    command = [sys.executable, "-c", PROGRAM, f"{provider}:m", str(store)]
    said = subprocess.check_output(command, env=os.environ | server.environment, timeout=120)
    assert json.loads(said) == [["pass"] * 3, ["fail"] * 3] * 7 + [14]
    parents = {each.port for each in server.requests if number_in(each) in (0, 13)}
    assert not parents & {each.port for each in server.requests if 0 < number_in(each) < 13}


def test_forked_workers_get_their_own_replies(server, provider, tmp_path):
    check_a_fork_pool(server, provider, tmp_path / "runs.db")


def test_a_forked_child_has_its_own_connection_in_urllib3_too(server):
    server.keep_alive = True
    program = f"""
import os, urllib3
from jurygraph import LLMJudge
pool = urllib3.PoolManager()
def ask():
    pool.request("POST", "{server.url}/api/chat", json={{"model": "m", "messages": []}})
ask()
if os.fork() == 0:
    ask()
    os._exit(0)
os.wait()
ask()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    before, child, after = (request.port for request in server.requests)
    assert before == after != child
