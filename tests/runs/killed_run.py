"""Runs a data set in child processes, killing each of the first 20 at a random moment."""

import asyncio
import os
import random
import signal
import time
import zlib
from pathlib import Path

from jurygraph import Jury, LLMJudge, aevaluate
from jurygraph.testing import ScriptedModel

KILLS, CONCURRENCY = 20, 3
CASES = [{"id": f"c{number}", "output": f"answer {number}"} for number in range(80)]


def run(name):
    def reply(sent):
        request = zlib.crc32("".join(message.text for message in sent).encode())
        with Path(f"{name}.calls").open("a") as log:
            log.write(f"{request}\n")
        return "pass" if request % 3 else "fail"

    jury = Jury({text: LLMJudge(text, model=ScriptedModel(reply, delay=0.01)) for text in "abc"})
    files = {"store": f"{name}.db", "out": f"{name}.jsonl"}
    asyncio.run(aevaluate(jury, CASES, concurrency=CONCURRENCY, **files))


def in_child(name):
    if (child := os.fork()) == 0:  # forking spares each child the imports
        run(name)
        os._exit(0)
    return child


if __name__ == "__main__":
    import genai_prices  # noqa: F401

    chance, log = random.Random(0), Path("killed.calls")
    log.touch()
    for _ in range(KILLS):
        wanted = len(log.read_text().split()) + chance.randrange(9)
        child = in_child("killed")
        deadline = time.monotonic() + 60
        while len(log.read_text().split()) < wanted and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.01))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
    for child in [in_child("killed"), in_child("unbroken")]:
        assert os.waitpid(child, 0)[1] == 0
