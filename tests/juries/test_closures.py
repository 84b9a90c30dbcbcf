"""What a judge closes over is part of what was judged, whenever its node runs again."""

import asyncio
import contextvars
import logging
import pickle
import threading
from collections import defaultdict, deque, namedtuple
from configparser import ConfigParser
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from types import MappingProxyType
from unittest.mock import Mock
from uuid import uuid4

import numpy as np
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from jurygraph import Cascade, HumanJudge, Judge, Jury, SetupError
from tests.juries.test_in_a_node import THREAD, amount, app
from tests.votes import PASS, Fixed, run, scripted


def through_a_helper(state):
    def cap():
        return state["cap"]

    return lambda case: int(case.output) <= cap()


def by_a_variable_key(state, key="cap"):
    return lambda case: bool(state["case"]) and int(case.output) <= state[key]


def by_a_chain_of_keys(state):
    config = {"configurable": {"cap": state["cap"], "saver": object(), "step": uuid4().hex}}
    return lambda case: int(case.output) <= config.get("configurable", {})["cap"]


def from_the_runtime(state):
    runtime = Runtime(context={"cap": state["cap"], "request": uuid4().hex})
    return lambda case: int(case.output) <= runtime.context["cap"]


def among_the_keys(state):
    caps = dict.fromkeys(["1000", str(state["cap"])], "A reason.")
    return lambda case: all(int(case.output) <= int(cap) for cap in caps)


def through_methods(state):
    class Checker:
        def __init__(self):
            self.limit, self.request = state["cap"], uuid4().hex

        @cached_property
        def cap(self):
            return self.limit

        def amount(self, case):
            return int(case.output)

        def check(self, case):
            return self.amount(case) <= self.cap

    return Checker().check


def set_over_a_cached_property(state):
    check = through_methods({"cap": 1000})
    check.__self__.cap = state["cap"]
    return check


def through_a_class(state):
    class Within:
        def __call__(self, number):
            return number <= state["cap"]

    within = Within()
    return lambda case: within(int(case.output))


def through_a_jury(state):
    jury = Jury([through_a_helper(state)])
    return lambda case: jury.vote(case)


def judge_of(judge_for, *more):
    def node(state):
        return {"result": Cascade([judge_for(state), *more]).vote(state["case"]).status}

    return app(node)


def after_an_update(judge_for, cap):
    """The result, and whether the other judges ran again."""
    graph = judge_of(judge_for, counted := Fixed("P"), HumanJudge())
    graph.invoke({**amount(500), "cap": 1000}, THREAD)
    state = graph.invoke(Command(resume=True, update={"cap": cap}), THREAD)
    return state["result"], len(counted.seen) > 1


each_update = pytest.mark.parametrize(
    ("cap", "outcome"), [(10, ("fail", False)), (1000, ("pass", False)), (2000, ("pass", True))]
)


@each_update
@pytest.mark.parametrize(
    "judge_for",
    [
        through_a_helper,
        by_a_variable_key,
        by_a_chain_of_keys,
        from_the_runtime,
        among_the_keys,
        through_methods,
        set_over_a_cached_property,
        through_a_class,
        through_a_jury,
    ],
)
def test_state_counts_however_a_judge_reaches_it(judge_for, cap, outcome):
    assert after_an_update(judge_for, cap) == outcome


@dataclass(slots=True)
class Rule:
    cap: int


class Open(BaseModel, extra="allow"):
    pass


def ini(cap):
    (parser := ConfigParser()).read_string(f"[limits]\ncap = {cap}\nunread = 100%")
    return parser


class Unpicklable:
    def __init__(self, cap):
        self.cap = cap

    def __getstate__(self):
        raise TypeError("Not for pickling.")


class Forgetful(Unpicklable):
    def __getstate__(self):
        return {}


Pair = namedtuple("Pair", "cap lock")
HOLDERS = {
    "functions": (lambda cap: [lambda: cap], lambda held: held[0]()),
    "cached": (lambda cap: cache(lambda: cap), lambda held: held()),
    "runnable": (lambda cap: RunnableLambda(lambda _: cap), lambda held: held.invoke(0)),
    "partial": (lambda cap: partial(max, cap), lambda held: held(0)),
    "built-in method": (lambda cap: {"cap": cap}.get, lambda held: held("cap")),
    "default": (lambda cap: defaultdict(lambda: cap), lambda held: held.default_factory()),
    "dataclasses": (lambda cap: [Rule(cap)], lambda held: held[0].cap),
    "many": (lambda cap: [Rule(cap) for _ in range(300)], lambda held: held[-1].cap),
    "many functions": (lambda cap: [lambda: cap] * 300, lambda held: held[-1]()),
    "beside a date": (lambda cap: {"a": [cap, date(2026, 1, 1)]}, lambda held: held["a"][0]),
    "beside a lock": (lambda cap: Pair(cap, threading.Lock()), lambda held: held.cap),
    "unpicklable": (lambda cap: [Unpicklable(cap)], lambda held: held[0].cap),
    "left out of a pickle": (Forgetful, lambda held: held.cap),
    "many left out": (lambda cap: [Forgetful(cap)] * 300, lambda held: held[-1].cap),
    "extra field": (lambda cap: Open(cap=cap), lambda held: held.cap),
    "read-only": (lambda cap: MappingProxyType({"cap": cap}), lambda held: held["cap"]),
    "order": (lambda cap: dict.fromkeys([cap, 10, 1000, 2000]), lambda held: next(iter(held))),
    "ini": (ini, lambda held: int(held["limits"]["cap"])),
    "message": (
        lambda cap: [HumanMessage(f"{cap}", id=uuid4().hex)],
        lambda held: int(held[0].text),
    ),
    "flags": (lambda cap: [cap > 10, cap > 1000], lambda held: 1000 * held[0]),
    "decimal": (Decimal, int),
    "numpy": (lambda cap: np.array([cap]), max),
    "deque": (lambda cap: deque([cap]), max),
    "range": (range, len),
}


@each_update
@pytest.mark.parametrize("holder", HOLDERS)
def test_data_counts_whatever_holds_it(holder, cap, outcome):
    hold, read = HOLDERS[holder]

    def judge_for(state):
        held = hold(state["cap"])
        return lambda case: bool(int(case.output) <= read(held))

    assert after_an_update(judge_for, cap) == outcome


def test_what_libraries_have_cached_is_no_change():
    def judge_for(state):
        log, inner = logging.Logger("app"), Jury([scripted(PASS, PASS)[0]])
        look = StructuredTool.from_function(amount, description="Look.")
        if state.get("request"):  # as in a process that has been at work for some time
            log.debug(look.invoke({"number": 1}))
            contextvars.Context().run(inner.vote, state["case"])
        return lambda case: log.debug(look) or inner.vote(case)

    graph = judge_of(judge_for, counted := Fixed("P"), HumanJudge())
    graph.invoke({**amount(500), "request": "Warm up."}, THREAD)
    state = graph.invoke(Command(resume=True, update={"request": ""}), THREAD)
    assert (state["result"], len(counted.seen)) == ("pass", 1)


def test_looking_at_a_closure_breaks_nothing():
    parser, unseen, mock = ini(1000), defaultdict(int), Mock(spec=amount, return_value=True)
    (loop := []).append(loop)

    def judge(case):
        within = int(case.output) <= int(parser["limits"]["cap"])
        return within and mock(loop) and (not unseen or unseen["key"])

    assert after_an_update(lambda state: judge, 1000)[0] == "pass"


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(("cap", "status"), [(10, "fail"), (1000, "pass")])
def test_a_config_that_is_handed_on_counts_without_langgraphs_own_part(cap, status, by_id):
    def within(config, case):
        return int(case.output) <= config["configurable"]["cap"]

    def node(state, config):
        gate = Cascade([partial(within, config), counted, HumanJudge()])
        return {"result": gate.vote(state["case"]).status}

    def capped(cap):
        return {"configurable": {"thread_id": "ticket", "cap": cap}}

    graph, counted = app(node), Fixed("P")
    (question,) = graph.invoke(amount(500), capped(1000))["__interrupt__"]
    resume = Command(resume={question.id: True} if by_id else True)
    assert (graph.invoke(resume, capped(cap))["result"], len(counted.seen)) == (status, 1)


def with_the_time(state):
    now = datetime.now()
    return lambda case: now.year > 2000


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("last", ["pass", "fail"])
def test_answers_stand_although_judges_run_again_at_each_resume(way, by_id, last):
    graph = judge_of(with_the_time, Jury({"ann": HumanJudge()}), HumanJudge(name="bob"))
    state, asked = run(way, graph, "invoke", amount(10), THREAD), []
    for answer in ("pass", last):
        (question,) = state["__interrupt__"]
        asked.append(question.value["judge"])
        resume = Command(resume={question.id: answer} if by_id else answer)
        state = run(way, graph, "invoke", resume, THREAD)
    assert (asked, state["result"]) == (["jury/ann", "bob"], last)


def test_an_answer_that_stood_does_not_outlast_its_case():
    graph = judge_of(with_the_time, HumanJudge(name="ann"), HumanJudge(name="bob"))
    for given in (amount(10), Command(resume=True), Command(resume=True, update=amount(20))):
        state = graph.invoke(given, THREAD)
    assert state["__interrupt__"][0].value["judge"] == "ann"


def test_an_answer_does_not_stand_for_files_that_a_judge_writes_anew(tmp_path):
    def publishing(state):
        return lambda case: (tmp_path / "page.txt").write_text(state["request"]) > 0

    graph = judge_of(publishing, HumanJudge())
    graph.invoke({"case": {"output": "Done.", "workspace": str(tmp_path)}, "request": "a"}, THREAD)
    assert "__interrupt__" in graph.invoke(Command(resume=True, update={"request": "b"}), THREAD)


@pytest.mark.parametrize("cap", [10, 1000, 2000])
def test_a_persons_answer_is_not_the_nodes_own(cap):
    def node(state):
        Cascade([through_a_helper(state), HumanJudge()]).vote(state["case"])
        return {"result": interrupt("Send it?")}

    graph = app(node)
    graph.invoke({**amount(500), "cap": 1000}, THREAD)
    state = graph.invoke(Command(resume=True, update={"cap": cap}), THREAD)
    assert state["__interrupt__"][0].value == "Send it?"


def beside_a_count(state):
    class Checker:
        def __init__(self):
            self.cap, self.calls = state["cap"], 0

        def check(self, case):
            self.calls += 1
            return int(case.output) <= self.cap

    return Checker().check


@pytest.mark.parametrize("judge_for", [through_a_helper, beside_a_count])
@pytest.mark.parametrize(("cap", "status"), [(10, "fail"), (1000, "pass")])
def test_data_counts_after_a_crash_among_the_judges(way, judge_for, cap, status):
    faults, counted = [SetupError("No key.")], Fixed("P")

    def flaky(case):
        if faults:
            raise faults.pop()
        return True

    def node(state):
        return {"result": gate(state).vote(state["case"]).status}

    async def anode(state):
        return {"result": (await gate(state).avote(state["case"])).status}

    def gate(state):
        return Cascade([judge_for(state), Cascade([counted, flaky])])

    graph = app(RunnableLambda(node, anode))
    with pytest.raises(SetupError):
        run(way, graph, "invoke", {**amount(500), "cap": 1000}, THREAD)
    assert run(way, graph, "invoke", Command(update={"cap": cap}), THREAD)["result"] == status
    assert len(counted.seen) == 1


@pytest.mark.parametrize(("cap", "status"), [(10, "fail"), (1000, "pass")])
def test_data_counts_after_a_stop_that_leaves_no_record(tmp_path, cap, status):
    reached = tmp_path / "reached"  # an event would be closed-over data that changes

    class Stalling(Judge):
        async def assess(self, case):
            if not reached.exists():
                reached.touch()
                await asyncio.sleep(60)
            return True

    async def node(state):
        gate = Cascade([beside_a_count(state), Stalling()])
        return {"result": (await gate.avote(state["case"])).status}

    async def cancel_and_resume(graph):
        first = asyncio.create_task(graph.ainvoke({**amount(500), "cap": 1000}, THREAD))
        while not (reached.exists() or first.done()):
            await asyncio.sleep(0.01)
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        return await graph.ainvoke(Command(update={"cap": cap}), THREAD)

    assert asyncio.run(cancel_and_resume(app(node)))["result"] == status


def test_a_large_table_does_not_swell_the_checkpoints():
    table, saver = {str(number): number for number in range(20_000)}, InMemorySaver()
    app(Jury([lambda case: case.output in table]).as_node(), saver).invoke(amount(10), THREAD)
    assert len(pickle.dumps(dict(saver.writes))) < 20_000
