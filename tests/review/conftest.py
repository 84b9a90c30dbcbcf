import asyncio

import pytest

from tests.review.agents import THREAD


@pytest.fixture(params=["sync", "async"])
def turn(request):
    """Takes a turn, and gives the state after it and the texts that the user saw streamed."""

    def take(agent, said):
        given = {"messages": [("user", said)]} if isinstance(said, str) else said
        options = {"stream_mode": "messages", "subgraphs": True}

        async def collect():
            return [each async for each in agent.astream(given, THREAD, **options)]

        sync = request.param == "sync"
        parts = list(agent.stream(given, THREAD, **options)) if sync else asyncio.run(collect())
        seen = [(about["langgraph_node"], each.text) for _, (each, about) in parts if each.text]
        return agent.get_state(THREAD).values, seen

    return take
