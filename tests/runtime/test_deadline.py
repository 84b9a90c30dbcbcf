"""Work that outstays its deadline, or tries to end the process, is an error."""

import asyncio
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from jurygraph import AgentJudge, Incomplete, Jury, LLMJudge, Review
from jurygraph.judges import FunctionJudge
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, Fixed, run


async def blocks(given):
    """Holds the loop."""
    time.sleep(0.2)
    return True


async def blocks_in_a_task(given):
    return (await asyncio.gather(blocks(given)))[0]


async def swallows(given):
    """Takes no notice of being cancelled."""
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(60)
    return True


async def goes_on(given):
    await swallows(given)
    return await swallows(given)


@pytest.mark.parametrize("work", [blocks, blocks_in_a_task, swallows, goes_on])
def test_a_judge_that_outstays_its_timeout_errs(work, way):
    verdict = run(way, Jury([FunctionJudge(work, timeout=0.05)]), "vote", CASE)
    assert (verdict.status, verdict.error.kind) == ("error", "timeout")


@pytest.mark.parametrize("work", [blocks, swallows])
def test_so_does_a_model_an_agents_tool_or_an_author(work):
    async def says_pass(given):
        return await work(given) and "pass"

    calls = [("judge_verdict", {"approved": True}), (work.__name__, {"given": "x"})]
    ruling, using = (
        AIMessage("", tool_calls=[{"name": n, "args": a, "id": "1"}]) for n, a in calls
    )
    for judge in (
        LLMJudge("Right.", model=RunnableLambda(says_pass), timeout=0.05, retries=0),
        AgentJudge("Right.", model=ScriptedModel(using, ruling), tools=[work], timeout=0.1),
    ):
        assert run("async", judge, "vote", CASE).error.kind == "timeout"
    with pytest.raises(Incomplete, match="no answer within"):
        run("async", Review(says_pass, timeout=0.05), "run", "Write.")


def test_a_strategy_that_exits_gives_an_error(way):
    verdict = run(way, Jury([Fixed("P")], strategy=lambda votes: sys.exit(0)), "vote", CASE)
    assert (verdict.status, verdict.error.kind) == ("error", "strategy")


def test_an_author_that_exits_ends_no_process(way):
    async def author(request):
        sys.exit(0)

    with pytest.raises(RuntimeError, match="SystemExit"):
        run(way, Review(author), "run", "Write.")


EXITS = """
import asyncio, sys
from jurygraph import Jury

async def leave(case):
    sys.exit(0)

async def in_a_task(case):
    await asyncio.gather(leave(case))

by_strategy = Jury([bool], strategy=lambda votes: sys.exit(0))
by_task = Jury([in_a_task])
"""


@pytest.mark.parametrize("jury", ["by_strategy", "by_task"])
def test_a_gate_never_exits_with_0_because_users_code_did(cli, jury):
    Path("exits.py").write_text(EXITS)
    Path("cases.csv").write_text("output\nParis\n")
    assert cli("judge", f"exits:{jury}", "cases.csv", "--min-pass-rate", 1)[0] == 3


def test_a_host_that_blocks_its_loop_costs_no_second_call():
    async def host():
        model = ScriptedModel("pass", delay=0.01)
        vote = asyncio.create_task(LLMJudge("Right.", model=model, timeout=1).avote(CASE))
        while not model.calls:
            await asyncio.sleep(0)
        time.sleep(1.1)
        return (await vote).status, len(model.calls)

    assert asyncio.run(host()) == ("pass", 1)
