"""Whatever happened before on a store and a thread, a result is what a fresh run would give.

The fresh run has the current case and jury, and people who repeat what they said of that very
case. A refusal, a pause or a crash is no result, and so never a wrong one.
"""

from contextlib import suppress
from typing import NamedTuple, TypedDict

from hypothesis import HealthCheck, Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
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
    evaluate,
)
from jurygraph.testing import ScriptedModel
from tests.votes import run

THREAD = {"configurable": {"thread_id": "t"}}
AMOUNTS = st.sampled_from([1, 2, 3, 4])
WAYS = st.sampled_from(["sync", "async"])


class Setup(NamedTuple):
    cap: int
    model_cap: int
    wrapper: str
    strategy: str
    people: int


CHOICES = {
    "cap": st.sampled_from([4, 2]),
    "model_cap": st.sampled_from([3, 1]),
    "wrapper": st.sampled_from(["configurable", "bound", "function"]),
    "strategy": st.sampled_from(["all_must_pass", "majority"]),
    "people": st.sampled_from([2, 1, 0]),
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


class OneStoreAndOneThread(RuleBasedStateMachine):
    @initialize(
        setup=st.builds(Setup, **CHOICES),
        host=st.sampled_from(["drafting", "as_node", "compiled", "own"]),
    )
    def open(self, setup, host):
        self.setup, self.host, self.amount = setup, host, 1
        self.store, self.saver = Store(":memory:"), InMemorySaver()
        self.faults, self.banned = [], []
        self.said = {}
        """What people answered, by where they were asked, the amount that they saw, and who."""
        self.asked = {}
        """The open question in each of those places: its id, the amount, and who."""
        self.in_thread = None

    def teardown(self):
        with suppress(AttributeError):
            self.store.close()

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
        event(f"a result from the {where.split()[0]}")

    def note(self, where, question_id, question):
        amount, seat = int(question["case"]["output"]), question["judge"].rpartition("/")[2]
        self.asked[where] = question_id, amount, seat

    def answer(self, where, answer):
        if where not in self.asked:
            return None
        question_id, amount, seat = self.asked.pop(where)
        self.said[where, amount, seat] = answer
        return {question_id: answer}

    @rule(amount=AMOUNTS)
    def edit_the_case(self, amount):
        self.amount = amount

    @rule(data=st.data(), what=st.sampled_from(list(CHOICES)))
    def deploy(self, data, what):
        self.setup = self.setup._replace(**{what: data.draw(CHOICES[what])})

    @rule(banned=st.lists(AMOUNTS, max_size=2))
    def change_what_code_reads(self, banned):
        self.banned[:] = banned

    @rule(where=st.sampled_from(["node", "judge"]))
    def crash_soon(self, where):
        self.faults[:] = [where]

    @rule(way=WAYS, run_id=st.sampled_from("ab"), answer=st.booleans())
    def vote_in_the_store(self, way, run_id, answer):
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

    @rule(way=WAYS, wrapper=CHOICES["wrapper"], model_cap=CHOICES["model_cap"])
    def switch_models_and_vote(self, way, wrapper, model_cap):
        self.setup = self.setup._replace(wrapper=wrapper, model_cap=model_cap)
        panel = self.jury().seats["panel"]
        verdict = run(way, panel, "vote", self.case, store=self.store)
        assert votes(verdict) == votes(panel.vote(self.case))

    @rule(max_calls=st.sampled_from([None, 0, 1]), answer=st.booleans())
    def run_a_data_set(self, max_calls, answer):
        cases, jury = [self.case, {"output": "2"}], self.jury(banned=self.banned)
        options = {"store": self.store, "max_calls": max_calls, "concurrency": 1}
        with suppress(SetupError):
            results = evaluate(jury, cases, answers=self.answer("data set", answer), **options)
            for row in results:
                if row.outcome == "waiting":
                    self.note("data set", row.questions[0].id, row.questions[0].to_dict())
                elif row.outcome != "not_run":
                    self.check("data set", int(row.case.output), row.verdict, banned=self.banned)

    def app(self):
        jury = self.jury()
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
                self.check("thread", amount, Verdict.of(state["verdict"]))

    @precondition(lambda self: self.in_thread is None)
    @rule(way=WAYS)
    def start_the_thread(self, way):
        self.in_thread = self.amount
        self.asked.pop("thread", None)
        self.invoke(way, {"case": self.case})

    @precondition(lambda self: self.in_thread is not None)
    @rule(
        way=WAYS,
        how=st.sampled_from(["bare", "by id", "no answer", "anew"]),
        answer=st.booleans(),
        edit=st.none() | AMOUNTS,
    )
    def resume_the_thread(self, way, how, answer, edit):
        self.amount = edit or self.amount
        if how == "anew" and self.host != "own":  # a lost seat keeps its own thread from loading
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


TestOneStoreAndOneThread = OneStoreAndOneThread.TestCase
TestOneStoreAndOneThread.settings = settings(
    max_examples=40,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # shrinking a failure takes minutes
    suppress_health_check=list(HealthCheck),
)
