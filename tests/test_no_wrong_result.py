"""Whatever happened before on a store and a thread, a result is what a fresh run would give.

The fresh run has the current case and jury, and people who repeat what they said of that very
case. A refusal, a pause or a crash is no result, and so never a wrong one.
"""

import asyncio
from contextlib import suppress
from random import Random
from typing import NamedTuple, TypedDict

import pytest
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from jurygraph import (
    Cascade,
    HumanJudge,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    SetupError,
    Store,
    Verdict,
    aevaluate,
    evaluate,
)
from jurygraph.testing import ScriptedModel
from tests.votes import run

THREAD = {"configurable": {"thread_id": "t"}}
AMOUNTS = [1, 2, 3, 4]
WAYS = ["sync", "async"]


class Setup(NamedTuple):
    cap: int
    model_cap: int
    wrapper: str
    strategy: str
    people: int


CHOICES = {
    "cap": [4, 4, 2],
    "model_cap": [3, 3, 1],
    "wrapper": ["configurable", "bound", "function"],
    "strategy": ["all_must_pass", "majority"],
    "people": [2, 2, 1, 0],
}


def model_for(setup):
    """Models that look alike from outside."""

    def capped(cap, **fields):
        return ScriptedModel(
            lambda sent: "pass" if int(sent[-1].text.split()[1]) <= cap else "fail", **fields
        )

    if setup.wrapper == "bound":
        return capped(setup.model_cap).bind(extra_body={"adapter": {"name": setup.model_cap}})
    if setup.wrapper == "function":
        model = capped(setup.model_cap, model_name=f"cap{setup.model_cap}")
        return RunnableLambda(lambda sent: model.invoke(sent))
    others = {f"cap{cap}": capped(cap, model_name=f"cap{cap}") for cap in (1, 3)}
    either = capped(0).configurable_alternatives(ConfigurableField(id="llm"), **others)
    return either.with_config(configurable={"llm": f"cap{setup.model_cap}"})


def jury_for(setup, *, faults=(), banned=(), person=lambda seat: HumanJudge()):
    cap = setup.cap

    def under_cap(case):
        return int(case.output) <= cap

    def unbanned(case):
        return int(case.output) not in banned

    def flaky(case):
        if faults and faults[-1] == "judge":
            raise SetupError(faults.pop())
        return True

    panel = {"cap": under_cap, "model": LLMJudge("Low.", model=model_for(setup)), "ban": unbanned}
    people = {seat: person(seat) for seat in ["ann", "bob"][: setup.people]}
    desk = Cascade(dict(list(people.items())[:1]) | {"flaky": flaky} | people)
    return Cascade({"panel": Jury(panel, strategy=setup.strategy), "desk": desk})


def votes(verdict):
    return [(path, vote.status) for path, vote in verdict.walk()]


class State(TypedDict, total=False):
    case: dict
    verdict: dict


class History:
    """Calls on one store and one thread, with a random change before each."""

    def __init__(self, store, host, seed):
        self.random = Random(f"{host} {seed}")
        self.pick = self.random.choice
        self.setup = self.first_setup = Setup(*map(self.pick, CHOICES.values()))
        self.host, self.amount = host, 1
        self.store, self.saver = store, InMemorySaver()
        self.faults, self.banned = [], []
        self.said = {}
        """What people answered, by where they were asked, the amount that they saw, and who."""
        self.asked = {}
        """The open question in each of those places: its id, the amount, and who."""
        self.in_thread = None
        self.results = 0

    @property
    def case(self):
        return {"output": str(self.amount)}

    def jury(self, **options):
        return jury_for(self.setup, faults=self.faults, **options)

    def check(self, where, amount, verdict, **options):
        def person(seat):
            return lambda case: self.said[where, amount, seat]  # an error, if nobody was asked

        fresh = jury_for(self.setup, person=person, **options).vote({"output": str(amount)})
        assert votes(verdict) == votes(fresh)
        self.results += 1

    def note(self, where, question_id, question):
        amount, seat = int(question["case"]["output"]), question["judge"].rpartition("/")[2]
        self.asked[where] = question_id, amount, seat

    def answer(self, where, answer):
        if where not in self.asked:
            return None
        question_id, amount, seat = self.asked.pop(where)
        self.said[where, amount, seat] = answer
        return {question_id: answer}

    def step(self):
        change = self.pick(["case", "case", "banned", "node", "judge", "deploy", "back", "back"])
        self.faults[:] = [change] if change in ("node", "judge") else []
        if change == "case":
            self.amount = self.pick(AMOUNTS)
        elif change == "banned":
            self.banned[:] = self.random.sample(AMOUNTS, self.pick([0, 1, 2]))
        elif change == "back":
            self.setup = self.first_setup
        elif change == "deploy":
            what = self.pick(list(CHOICES))
            self.setup = self.setup._replace(**{what: self.pick(CHOICES[what])})
        calls = [self.vote_in_the_store, self.switch_models_and_vote, self.run_a_data_set]
        call = self.pick([*calls, *[self.go_on_in_the_thread] * 5])
        print(change, call.__name__, self.amount, self.banned, self.setup)  # shown on a failure
        call(way=self.pick(WAYS), answer=self.pick([True, True, False]))

    def vote_in_the_store(self, way, answer):
        run_id = self.pick("ab")
        where, options = f"store {run_id}", {"store": self.store}
        try:
            with suppress(Paused):
                run(way, self.jury(), "vote", self.case, run_id=run_id, **options)
            verdict = run(way, self.jury(), "resume", run_id, self.answer(where, answer), **options)
            self.check(where, self.amount, verdict)
        except Paused as paused:
            self.note(where, paused.questions[0].id, paused.questions[0].to_dict())
        except (InputError, SetupError):
            pass

    def switch_models_and_vote(self, way, answer):
        model = {what: self.pick(CHOICES[what]) for what in ("wrapper", "model_cap")}
        panel = jury_for(self.setup._replace(**model)).seats["panel"]
        verdict = run(way, panel, "vote", self.case, store=self.store)
        assert votes(verdict) == votes(panel.vote(self.case))

    def run_a_data_set(self, way, answer):
        max_calls = self.pick([None, None, 0, 1])
        cases, jury = [self.case, {"output": "2"}], self.jury(banned=self.banned)
        options = {"store": self.store, "max_calls": max_calls, "concurrency": 1}
        options["answers"] = self.answer("data set", answer)
        with suppress(SetupError):
            if way == "sync":
                results = evaluate(jury, cases, **options)
            else:
                results = asyncio.run(aevaluate(jury, cases, **options))
            for row in results:
                if row.outcome == "waiting":
                    self.note("data set", row.questions[0].id, row.questions[0].to_dict())
                elif row.outcome != "not_run":
                    self.check("data set", int(row.case.output), row.verdict, banned=self.banned)

    @property
    def banned_in_thread(self):
        """To resume a jury's own thread is to ask for its votes, whatever its code reads now."""
        return () if self.host == "own" else self.banned

    def app(self):
        jury = self.jury(banned=self.banned_in_thread)
        if self.host == "own":
            return jury.compile(self.saver)

        def drafting(state):  # it writes its draft anew whenever it runs
            self.in_thread = self.amount
            verdict = jury.vote(self.case)
            if self.faults == ["node"]:
                raise SetupError(self.faults.pop())
            return {"verdict": verdict.to_dict()}

        nodes = {"drafting": lambda: drafting, "as_node": jury.as_node, "compiled": jury.compile}
        graph = StateGraph(State).add_node("judge", nodes[self.host]())
        return graph.add_edge(START, "judge").compile(self.saver)

    def invoke(self, way, given):
        with suppress(InputError, SetupError):
            state = run(way, self.app(), "invoke", given, THREAD)
            if pauses := state.get("__interrupt__"):
                self.note("thread", pauses[0].id, pauses[0].value)
            else:
                amount, self.in_thread = self.in_thread, None
                self.check(
                    "thread", amount, Verdict.of(state["verdict"]), banned=self.banned_in_thread
                )

    def start_the_thread(self, way):
        self.in_thread = self.amount
        self.asked.pop("thread", None)
        self.invoke(way, {"case": self.case})

    def go_on_in_the_thread(self, way, answer):
        how = self.pick(["bare", "bare", "bare", "by id", "no answer", "anew"])
        # A lost seat keeps a jury's own thread from loading.
        if self.in_thread is None or (how == "anew" and self.host != "own"):
            return self.start_the_thread(way)
        answers = self.answer("thread", answer) if how in ("bare", "by id") else None
        resume = answer if answers and how == "bare" else answers
        update = None if self.in_thread == self.amount else {"case": self.case}
        if self.host == "drafting":
            update = None
        elif update:
            self.app().update_state(THREAD, update)
            self.in_thread = self.amount
        return self.invoke(way, None if resume is None else Command(resume=resume))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("host", ["drafting", "as_node", "compiled", "own"])
def test_every_result_is_that_of_a_fresh_run(host, seed):
    with Store(":memory:") as store:
        history = History(store, host, seed)
        for _ in range(50):
            history.step()
    assert history.results  # refusing everything would be no achievement
