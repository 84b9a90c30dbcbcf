"""Does a serving process leak? `python benchmarks/soak.py` makes 5,000 votes and counts.

The votes take turns among `vote`, `avote` on the process's own loop, and `asyncio.run(avote(…))`,
and between a model given by name and one given as an object. A tenth go to a provider that hangs.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import psutil
from langchain.chat_models import init_chat_model

from jurygraph import Jury, LLMJudge

CASE = {"output": "GOOD"}
HANGS = "wait-3600000"


def make_jury(port, name, *, as_object):
    model = {"model": f"openai:{name}", "base_url": f"http://127.0.0.1:{port}/v1", "api_key": "-"}
    if as_object:
        model = init_chat_model(**model, max_retries=0)
    timeout = 0.05 if name == HANGS else 30
    judge = LLMJudge("The output is right.", model=model, timeout=timeout, retries=0)
    return Jury([judge, lambda case: True], strategy="all_must_pass")


def requests(port, loop):
    """An endless supply of functions that each make one vote."""
    ways = [
        (False, lambda jury: jury.vote(CASE)),
        (True, lambda jury: jury.vote(CASE)),
        (False, lambda jury: loop.run(jury.avote(CASE))),
        (True, lambda jury: loop.run(jury.avote(CASE))),
        (False, lambda jury: asyncio.run(jury.avote(CASE))),
    ]
    juries = {
        (name, as_object): make_jury(port, name, as_object=as_object)
        for name in ("wait-0", HANGS)
        for as_object in (False, True)
    }
    for name in cycle([HANGS, *["wait-0"] * 9]):
        for as_object, vote in ways:
            yield vote, juries[name, as_object]


def report(votes, outcomes):
    time.sleep(1)  # lets threads that have done their work exit
    process = psutil.Process()
    print(
        f"After {votes:,} votes: {process.num_threads()} threads, {process.num_fds()} file "
        f"descriptors, {process.memory_info().rss / 2**20:.0f} MB. {dict(outcomes)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=5000)
    total = parser.parse_args().votes
    command = [sys.executable, Path(__file__).with_name("peers") / "server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, asyncio.Runner() as loop:
        try:
            outcomes, port = Counter(), int(server.stdout.readline())
            for number, (vote, jury) in enumerate(islice(requests(port, loop), total), 1):
                verdict = vote(jury)
                outcomes[verdict.error.kind if verdict.error else "judged"] += 1
                if number in (100, total):
                    report(number, outcomes)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
