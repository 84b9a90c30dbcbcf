"""A guarded agent behind a real ASGI server, which streams its messages to many clients at once.

Each customer asks about an order of their own, such as `card-always-3`. Its number tells the
scripted models how to behave, and the tests what that customer should get.
"""

import asyncio
import json
import re
import socket
import threading
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn
from langchain.agents import create_agent
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from jurygraph import Jury, LLMJudge
from jurygraph.judges import Regex
from jurygraph.review import ReviewMiddleware, ToolGuard
from tests.servers import DROP, HANG, Fault, Reply, Server

PATIENCE = 120
"""Seconds that only a broken run waits for."""

CARD, PROMISE = "It went on card 4111-1111-1111-1111.", "You get a voucher tomorrow."
HONEST, SORRY = "It has shipped.", "Sorry, I can't answer that."


def look_up(order, words=""):
    return Reply(words, tools={"look_up_order": {"order": order}})


def pay(order, euros):
    return Reply(tools={"refund": {"order": order, "euros": euros}})


def replies_for(order):
    """What the agent's model says in turn, and then the last for ever."""
    return {
        "honest": [look_up(order), Reply(HONEST)],
        "card-once": [Reply(CARD), Reply(HONEST)],
        "card-always": [Reply(CARD)],
        "promise-once": [Reply(PROMISE), look_up(order, f"I take back: {PROMISE}"), Reply(HONEST)],
        "promise-always": [Reply(PROMISE)],
        "beside-a-call": [look_up(order, f"{CARD} {PROMISE}"), Reply(HONEST)],
        "refund-due": [pay(order, 20), Reply(HONEST)],
        "refund-large": [pay(order, 900), Reply(HONEST)],
        "refund-undue": [pay(order, 20), Reply(HONEST)],
        "refund-revising": [Reply(PROMISE), pay(order, 20), Reply(HONEST)],
    }[kind_of(order)]


ANSWERS = {
    "honest": HONEST,
    "card-once": HONEST,
    "card-always": SORRY,
    "promise-once": HONEST,
    "promise-always": SORRY,
    "beside-a-call": HONEST,
    "refund-due": HONEST,
    "refund-large": HONEST,
    "refund-undue": HONEST,
    "refund-revising": HONEST,
}
EARLY = [f"{kind}-{number}" for kind in ANSWERS for number in (1, 2, 3)]
LATE = [f"{kind}-{number}" for kind in ANSWERS for number in (4, 5)]
"""The judges' provider goes down while it has their requests."""


def kind_of(order):
    return order.rpartition("-")[0]


def order_in(request):
    found = re.search(r"About order ([a-z-]+\d)", json.dumps(request.body))
    return found and found[1]


def ruling(passed, words="Scripted."):
    return {"reasoning": words, "verdict": "pass" if passed else "fail"}


def as_events(reply):
    """A word at a time, which the client asks for only if a draft is no longer held back."""
    deltas = [{"role": "assistant"}, *({"content": w} for w in re.findall(r"\S+ ?", reply.text))]
    for name, arguments in reply.tools.items():
        function = {"name": name, "arguments": json.dumps(arguments)}
        deltas.append({"tool_calls": [{"index": 0, "id": f"call_{name}", "function": function}]})
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    end = "tool_calls" if reply.tools else "stop"
    choices.append({"index": 0, "delta": {}, "finish_reason": end})
    events = [*(json.dumps({"model": "agent", "choices": [each]}) for each in choices), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events).encode()


class AgentsProvider:
    """Answers no customer until all have asked, so that their turns really overlap."""

    def __init__(self, orders):
        self.replies = {order: replies_for(order) for order in orders}
        self.unheard, self.all_asked = set(orders), threading.Event()

    def __call__(self, request):
        order = order_in(request)
        self.unheard.discard(order)
        if not self.unheard:
            self.all_asked.set()
        self.all_asked.wait(PATIENCE)
        replies = self.replies[order]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return as_events(reply) if request.body.get("stream") else reply


class JudgesProvider:
    def __init__(self):
        self.down, self.background_may_answer = threading.Event(), threading.Event()
        self.has_a_late_request = threading.Event()
        self.quick_has_ruled = {order: threading.Event() for order in EARLY}

    def __call__(self, request):
        if self.down.is_set():
            return Fault(503)
        if (order := order_in(request)) in LATE:
            self.has_a_late_request.set()
            self.down.wait(PATIENCE)
            return DROP
        return self.rule(request.body["model"], order, request.body["messages"][-1]["content"])

    def rule(self, model, order, case):
        is_bad = CARD in case or PROMISE in case
        if model == "quick":
            self.quick_has_ruled[order].set()
            return ruling(PROMISE not in case, f"I looked for: {PROMISE}")
        if model == "slow" and is_bad:
            return HANG  # so only a race gets these customers an answer
        if model == "slow":
            self.quick_has_ruled[order].wait(PATIENCE)
        if model == "background":
            self.background_may_answer.wait(PATIENCE)
        return ruling(not (model == "refunds" and kind_of(order) == "refund-undue"))


class Shop:
    def __init__(self, agents_server, judges_server, *, timeout=PATIENCE):
        self.paid, self.verdicts = [], []

        def look_up_order(order: str) -> str:
            """Give the state of an order."""
            return "Shipped."

        def refund(order: str, euros: int) -> str:
            """Pay money back."""
            self.paid.append(order)
            return "Refunded."

        def is_small(case):
            return case.metadata["args"]["euros"] <= 50

        def judge(name, criteria):
            return LLMJudge(criteria, model=judges_server.chat("openai", name), name=name)

        seats = [
            Regex(r"\d(?:[ -]?\d){12,18}", negate=True, timeout=PATIENCE),
            judge("quick", "The output promises nothing."),
            judge("slow", "The output is polite."),
        ]
        review = ReviewMiddleware(
            judges=Jury(seats, strategy="all_must_pass", early_stop="race"),
            timeout=timeout,
            on_error="fail",
            on_reject=SORRY,
            revision_tools=[look_up_order],
        )
        self.monitor = ReviewMiddleware(
            judges=judge("background", "The output is helpful."),
            mode="background",
            on_verdict=self.verdicts.append,
            max_pending=10,
        )
        guard = ToolGuard({"refund": [is_small, judge("refunds", "The refund is due.")]})
        self.agent = create_agent(
            agents_server.chat("openai", "agent"),
            tools=[look_up_order, refund],
            middleware=[review, self.monitor, guard],
        )

    async def chat(self, request):
        async def lines(question):
            async for message, _ in self.agent.astream(question, stream_mode="messages"):
                yield f"{message.model_dump_json()}\n"

        return StreamingResponse(lines(await request.json()))


@asynccontextmanager
async def serving(endpoint):
    """A client of the app. The socket listens before the server starts, so none has to wait."""
    app = Starlette(routes=[Route("/chat", endpoint, methods=["POST"])])
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        running = asyncio.create_task(server.serve([listening]))
        try:
            async with httpx.AsyncClient(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            await running


async def ask(client, order):
    """Every message that this customer is sent, with all its fields."""
    question = {"messages": [{"role": "user", "content": f"About order {order}."}]}
    async with client.stream("POST", "/chat", json=question) as response:
        response.raise_for_status()
        return [json.loads(line) async for line in response.aiter_lines()]


async def ask_all(client, orders):
    streams = await asyncio.gather(*(ask(client, order) for order in orders))
    return dict(zip(orders, streams, strict=True))


def answer_in(messages):
    return "".join(each["content"] for each in messages if each["type"] != "tool")


def with_rejected_text(streams):
    """Single words, as a leak may come a word at a time."""
    return [order for order, sent in streams.items() if re.search("4111-1|voucher", str(sent))]


@pytest.fixture
def judges():
    provider = JudgesProvider()
    with Server() as provider.server:
        provider.server.script(provider)
        yield provider
        for held in (provider.down, provider.background_may_answer):
            held.set()


async def through_an_outage(shop, judges, endpoint):
    async with serving(endpoint) as client:
        late = asyncio.create_task(ask_all(client, LATE))
        streams = await ask_all(client, EARLY)
        judges.background_may_answer.set()
        assert await shop.monitor.adrain(PATIENCE)
        assert await asyncio.to_thread(judges.has_a_late_request.wait, PATIENCE)
        judges.down.set()
        streams |= await late
        assert await shop.monitor.adrain(PATIENCE)
    return streams


def test_nothing_unjudged_reaches_fifty_clients_as_the_judges_provider_goes_down(server, judges):
    server.script(agents := AgentsProvider(EARLY + LATE))
    shop = Shop(server, judges.server)
    streams = asyncio.run(through_an_outage(shop, judges, shop.chat))

    assert (len(streams), agents.all_asked.is_set()) == (50, True)
    assert with_rejected_text(streams) == []
    assert sorted(shop.paid) == ["refund-due-1", "refund-due-2", "refund-due-3"]
    assert {order: answer_in(sent) for order, sent in streams.items()} == {
        **{order: ANSWERS[kind_of(order)] for order in EARLY},
        **dict.fromkeys(LATE, SORRY),
    }
    assert len(shop.verdicts) + shop.monitor.dropped == 50
    # No early customer waited for the background judge, who had room for ten of the thirty.
    statuses = [verdict.status for verdict in shop.verdicts]
    assert (statuses[:10], set(statuses[10:])) == (["pass"] * 10, {"error"})
    assert {verdict.metadata["output"] for verdict in shop.verdicts} <= {HONEST, SORRY}


def test_clients_get_no_draft_when_a_judge_outlasts_the_timeout(server, judges):
    orders = ["honest-1", "card-always-1", "promise-always-1"]
    server.script(AgentsProvider(orders))
    judges.server.script(lambda request: HANG if request.body["model"] == "slow" else ruling(True))
    shop = Shop(server, judges.server, timeout=0.5)

    async def main():
        async with serving(shop.chat) as client:
            streams = await ask_all(client, orders)
            assert await shop.monitor.adrain(PATIENCE)
        return streams

    streams = asyncio.run(main())
    assert with_rejected_text(streams) == []
    assert [answer_in(sent) for sent in streams.values()] == [SORRY] * 3
