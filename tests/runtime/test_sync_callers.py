"""A sync call waits for nobody else's, and leaves nothing behind."""

import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import ClassVar

import pytest
from langchain_core.runnables import RunnableLambda

from jurygraph import Cascade, Jury, LLMJudge, evaluate
from jurygraph.judges import FunctionJudge
from jurygraph.testing import ScriptedModel
from tests.servers import HANG
from tests.votes import CASE, PASS, Fixed, run

PATIENCE = 30


def test_a_sync_vote_ends_its_loop():
    before = set(threading.enumerate())
    assert Jury([lambda case: True]).vote(CASE).passed
    assert Jury([lambda case: True]).compile().invoke({"case": CASE})["passed"]
    assert [t for t in set(threading.enumerate()) - before if t.name == "jurygraph-loop"] == []


@pytest.mark.parametrize("other", [lambda case: True, Fixed("P")], ids=["sync", "async"])
def test_a_judge_that_blocks_its_loop_holds_up_no_other_threads_vote(other):
    inside, released = threading.Event(), threading.Event()

    async def blocks(case):
        inside.set()
        return released.wait(PATIENCE)

    with ThreadPoolExecutor() as threads:
        blocked = threads.submit(Jury([blocks]).vote, CASE)
        assert inside.wait(PATIENCE)
        assert Jury([other]).vote(CASE).passed
        released.set()
    assert blocked.result().passed


def test_an_async_judge_can_keep_a_lock_among_sync_votes_of_many_threads():
    lock = asyncio.Lock()  # like an async client, it belongs to the first loop that waits for it

    async def in_turn(case):
        async with lock:
            await asyncio.sleep(0.001)
        return True

    jury = Jury.repeat(in_turn, 2, strategy="all_must_pass")
    with ThreadPoolExecutor(4) as threads:
        assert [verdict.status for verdict in threads.map(jury.vote, [CASE] * 8)] == ["pass"] * 8


def test_an_async_judge_can_make_a_sync_vote_of_an_async_judge():
    async def asks(case):
        return Jury([Fixed("P")]).vote(case)

    assert Jury([asks]).vote(CASE).passed


@pytest.mark.parametrize("given_as", ["options", "chat"])
@pytest.mark.parametrize("entry", ["vote", "evaluate"])
def test_a_call_that_timed_out_hangs_up(server, provider, given_as, entry):
    hung_up = threading.Event()

    def wait_for_the_client(request):
        server.connections[-1].settimeout(PATIENCE)
        if server.connections[-1].recv(1) == b"":
            hung_up.set()
        return HANG

    model = getattr(server, given_as)(provider)
    assert LLMJudge("Right.", model=model).vote(CASE).passed  # a first call loads the client
    server.script(wait_for_the_client)
    judge = LLMJudge("Right.", model=model, timeout=0.5, retries=0)
    verdict = judge.vote(CASE) if entry == "vote" else evaluate(judge, [CASE])[0].verdict
    assert verdict.error.kind == "timeout"
    assert hung_up.wait(PATIENCE)


def test_a_named_models_connections_are_closed_with_their_loop(server, provider):
    server.keep_alive = True
    jury = Jury([LLMJudge("Right.", model=server.options(provider))])
    for _ in range(2):
        assert asyncio.run(jury.avote(CASE)).passed
    assert evaluate(jury, [CASE]).passed == 1
    assert server.all_hung_up(PATIENCE)


def test_a_chain_hands_down_no_recursion_limit(way):
    chain = RunnableLambda(lambda case: {"case": case}) | Cascade([Fixed("P")] * 30).compile()
    assert run(way, chain, "invoke", CASE)["passed"]


def test_a_judges_own_votes_in_a_data_set_run_share_a_connection(server):
    server.keep_alive = True
    judge = LLMJudge("Right.", model=server.options("openai"))
    assert evaluate(lambda case: judge.vote(case), [CASE] * 3, concurrency=1).passed == 3
    assert len({request.port for request in server.requests}) == 1


def test_sync_votes_of_many_threads_take_turns_at_the_embedded_model():
    class Embedded(ScriptedModel):
        is_embedded: ClassVar[bool] = True

        def prepare(self):
            pass

    together = threading.Barrier(2)

    def reply(messages):
        with suppress(threading.BrokenBarrierError):
            together.wait(0.3)
        return PASS

    jury = Jury([LLMJudge("Right.", model=Embedded(reply))])
    with ThreadPoolExecutor(2) as threads:
        assert all(verdict.passed for verdict in threads.map(jury.vote, [CASE] * 2))
    assert together.broken  # they never met


def test_a_judge_that_timed_out_takes_its_own_vote_with_it():
    released, ended = threading.Event(), threading.Event()

    def asks(case):
        try:
            return Jury([lambda case: released.wait(2 * PATIENCE)]).vote(case)
        finally:
            ended.set()

    assert FunctionJudge(asks, timeout=0.2).vote(CASE).error.kind == "timeout"
    assert ended.wait(PATIENCE)
    released.set()


INNER_VOTE = """
import signal, time
from jurygraph import Jury

def hangs(case):
    print("inside", flush=True)
    time.sleep(600)

{kind} asks(case):
    return Jury([hangs, hangs]).vote(case)

signal.signal(signal.SIGINT, signal.default_int_handler)
Jury([asks]).vote({{"output": "Paris"}})
"""


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_ctrl_c_also_ends_a_judges_own_vote(kind):
    command = [sys.executable, "-c", INNER_VOTE.format(kind=kind)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(PATIENCE) == -signal.SIGINT
        finally:
            child.kill()
