"""Every test starts from the same environment, whatever the developer's shell holds."""

import asyncio
import os
import re

import pytest

# LangGraph reads this once, on import. With it, a checkpoint that isn't plain JSON is an error.
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"

_OUTSIDE = (
    r"JURYGRAPH_(SECOND_)?MODEL$|.*_API_KEY$"
    r"|(OPENAI|AZURE|ANTHROPIC|OLLAMA|GOOGLE|GEMINI|AWS|LANGSMITH|LANGCHAIN)_"
)
for _name in [name for name in os.environ if re.match(_OUTSIDE, name)]:
    del os.environ[_name]
# Without credentials, the clouds' clients would ask the machine's metadata service for some.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
os.environ |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))


class FakeClock:
    """Its time moves only as calls wait, which takes them a 250th of it to keep their order."""

    def __init__(self):
        self.seconds = 1000.0

    def now(self):
        return self.seconds

    async def sleep(self, seconds):
        end = self.seconds + seconds
        await asyncio.sleep(seconds / 250)
        self.seconds = max(self.seconds, end)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The time by which calls wait for providers, none of which is known to be in trouble."""
    fake = FakeClock()
    monkeypatch.setattr("jurygraph.runtime.clock.now", fake.now)
    monkeypatch.setattr("jurygraph.runtime.clock.sleep", fake.sleep)
    monkeypatch.setattr("jurygraph.models.outages._troubles", {})
    monkeypatch.setattr("jurygraph.models.limiting._quiet_until", {})
    return fake


@pytest.fixture
def server():
    """A scriptable model server on loopback. See `tests.servers`."""
    from tests.servers import Server

    with Server() as running:
        yield running


@pytest.fixture(params=["openai", "anthropic", "ollama"])
def provider(request):
    """Runs a test once for each protocol that `server` speaks."""
    return request.param


@pytest.fixture(params=["sync", "async"])
def way(request):
    """Runs a test through a sync method and through its async twin. See `tests.votes.run`."""
    return request.param


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder: `code, out, err = cli("runs", stdin="")`."""
    import io
    import sys

    from jurygraph.cli import common, main

    def run(*arguments, stdin=""):
        common.console.cache_clear()  # as in a new process, it takes the width that is set now
        monkeypatch.setattr(sys, "argv", ["jurygraph", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    yield run
    common.console.cache_clear()
