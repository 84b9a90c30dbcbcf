"""What a jury adds to a request: `python benchmarks/request_path.py [waiting] [middleware]`.

Models are OpenAI's real client against a server on loopback, in another process.
"""

import asyncio
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from jurygraph import Cascade, Jury, LLMJudge
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel

RUNS, ROUNDS, TURNS = 10, 50, 20
CASE = {"output": "GOOD"}


def waiting(url):
    def judge(milliseconds):
        model = {"model": f"openai:wait-{milliseconds}", "base_url": url, "api_key": "none"}
        return LLMJudge("The output is good.", model=model)

    def hung():
        return judge(600_000)

    nested = Cascade([Jury([hung(), Jury([hung(), hung()])]), hung()])
    juries = {
        "race of 0.2, 0.2 and 5 s": Jury([judge(200), judge(200), judge(5000)], early_stop="race"),
        "timeout=1, all hung": Jury([hung(), nested, lambda case: time.sleep(30)], timeout=1),
    }
    for name, jury in juries.items():
        with asyncio.Runner() as loop:
            ways = {"sync": jury.vote, "async": lambda case, jury=jury: loop.run(jury.avote(case))}
            for way, vote in ways.items():
                seconds = []
                for _ in range(2 + RUNS):  # the first ones load and build the clients
                    begun = time.monotonic()
                    status = vote(CASE).status
                    seconds.append(time.monotonic() - begun)
                median, most = statistics.median(seconds[2:]), max(seconds[2:])
                print(f"{name}, {way}: {status} in {median:.3f} s, at most {most:.3f} s")


def is_short(case):
    return len(case.output) < 500


def look_up(order: str) -> str:
    """Give the state of an order."""
    return "Sent."


def middleware(url):
    models = {
        "OpenAI's client": ChatOpenAI(model="wait-0", base_url=url, api_key="none"),
        "a scripted model": ScriptedModel("It is on its way."),
    }
    with asyncio.Runner() as loop:
        for name, model in models.items():
            for way in "sync", "async":
                agents = [
                    create_agent(model, [look_up], middleware=added, checkpointer=InMemorySaver())
                    for added in ([], [ReviewMiddleware(judges=[is_short])])
                ]
                rounds = [[turns(agent, way, loop) for agent in agents] for _ in range(ROUNDS)]
                bare, reviewed = map(statistics.median, zip(*rounds, strict=True))
                # Of neighbouring rounds, as the machine's speed drifts.
                ratio = statistics.median(second / first for first, second in rounds)
                stored = [len(list(agent.checkpointer.list(None))) for agent in agents]
                print(
                    f"{name}, {way}: {bare:.1f} and {reviewed:.1f} ms of CPU a turn, "
                    f"{ratio:.2f} times; checkpoints "
                    + " and ".join(f"{count / ROUNDS / TURNS:g}" for count in stored)
                )


def turns(agent, way, loop):
    """The milliseconds of CPU for one, each in a new thread."""
    asked = {"messages": [("user", "Where is my order?")]}
    threads = [{"configurable": {"thread_id": uuid.uuid4().hex}} for _ in range(TURNS)]

    async def in_turn():
        for thread in threads:
            await agent.ainvoke(asked, thread)

    begun = time.process_time()
    if way == "async":
        loop.run(in_turn())
    else:
        for thread in threads:
            agent.invoke(asked, thread)
    return 1000 * (time.process_time() - begun) / TURNS


command = [sys.executable, Path(__file__).with_name("peers") / "server.py"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        address = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        for part in sys.argv[1:] or ["waiting", "middleware"]:
            {"waiting": waiting, "middleware": middleware}[part](address)
    finally:
        server.terminate()
