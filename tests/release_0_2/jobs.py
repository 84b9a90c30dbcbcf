"""The jobs whose files and runs release 0.2 left in `tests/fixtures/0.2`.

The functions here are hashed by their source, so don't edit them.
"""

from pathlib import Path
from typing import TypedDict

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from jurygraph import Cascade, Case, Checklist, HumanJudge, Jury, LLMJudge, Review
from jurygraph.judges import FunctionJudge, Length, ToolCalls
from jurygraph.review import ReviewMiddleware, ToolGuard
from jurygraph.testing import ScriptedModel
from tests.pictures import data_url, png

FIXTURES = Path(__file__).parents[1] / "fixtures" / "0.2"
RAN = []
"""Each run of our own code: a judge's, a task's or a tool's."""

PICTURE = png(side=2)
LOOKUP = {"name": "look_up", "args": {"order": 7}, "id": "1"}
CHAT = [
    {"role": "user", "content": "Where is this?"},
    {"role": "assistant", "content": "", "tool_calls": [LOOKUP]},
    {"role": "tool", "content": "In Oslo ☀", "tool_call_id": "1"},
    {"role": "assistant", "content": "In Oslo."},
]
CASE = {"id": "q", "messages": CHAT, "images": [data_url(PICTURE)], "reference": ["Oslo", "Norway"]}
QUESTIONS = [
    {"id": "plain", "input": "Where is it?", "language": "en"},
    {"id": "picture", "input": "And this?", "images": [data_url(PICTURE)], "language": "no"},
]
IN_PROJECT = [{"id": name, "output": name, "workspace": "project"} for name in "ab"]
DRAFTS = ["In Oslo.", "In Bergen.", "It is in Oslo, on its way to you."]


def rule(messages):
    is_right = "Bergen" not in messages[-1].text
    ruling = {"verdict": "pass" if is_right else "fail", "score": 4 if is_right else 1}
    return {"reasoning": "Scripted.", **ruling}


class Models:
    """One of each model that the jobs call. `primary` is down."""

    def __init__(self):
        self.judge = ScriptedModel(rule)
        self.second = ScriptedModel(rule, model_name="second")
        self.primary = ScriptedModel(TimeoutError(), model_name="primary")
        self.author = ScriptedModel("In Bergen.", "In Oslo.", model_name="author")
        refund = {"name": "refund", "args": {"amount": 400}, "id": "1"}
        self.agent = ScriptedModel(AIMessage("", tool_calls=[refund]), model_name="agent")

    @property
    def calls(self):
        """How often each was called, if at all."""
        return {name: len(model.calls) for name, model in vars(self).items() if model.calls}


def build(case):
    RAN.append("build")
    return True


def app(question):
    RAN.append("app")
    if isinstance(question, str):
        return {"output": "In Bergen.", "context": "In Oslo.", "retriever": "v2"}
    return {"messages": CHAT, "images": [png(seed=1, side=2)]}


def refund(amount: int) -> str:
    """Pay this much back."""
    RAN.append("refund")
    return "Paid."


def panel(models):
    price = {"input": 1, "output": 2}
    items = ["Names a city.", {"criterion": "Is rude.", "points": -1}, "Is brief."]
    seats = {
        "built": FunctionJudge(build, version=2),
        "backed": LLMJudge("True.", model=[models.primary, models.judge]),
        "priced": LLMJudge("helpfulness", model={"model": models.judge, "price": price}),
        "listed": Checklist(items, model=models.judge, threshold=0.5),
        "twice": Jury.second_opinion("Kind.", models=[models.judge, models.second]),
    }
    return Jury(seats, strategy="all_must_pass", timeout=600, name="panel")


def gate(models):
    raced = Jury([ToolCalls(["look_up"]), HumanJudge()], strategy="consensus", early_stop="race")
    return Cascade({"panel": panel(models), "raced": raced}, timeout=600, name="gate")


def graded(models):
    return Cascade([Length(max=30), LLMJudge("Kind.", model=models.judge, graded=True)])


def desk(models):
    return Cascade([build, graded(models), HumanJudge("Send it?")], name="desk")


def reviewing(models):
    judges = Cascade([build, LLMJudge("True.", model=models.judge), HumanJudge()])
    return {"judges": judges, "max_revisions": 1, "on_error": "fail", "on_reject": "Withheld."}


def review(models):
    return Review(models.author, total_timeout=600, **reviewing(models))


class Ticket(TypedDict, total=False):
    limit: int
    verdict: dict
    picked: dict


def threads(models, saver):
    """Apps that each wait for a person, by their threads' ids."""

    def vote(state):
        limit = state["limit"]
        jury = Cascade({"short": lambda case: len(case.output) < limit, "desk": desk(models)})
        return {"verdict": jury.vote(IN_PROJECT[0]).to_dict()}

    nodes = {
        "picture": gate(models).as_node(case=lambda state: Case(**CASE), on_change="rejudge"),
        "workspace": vote,
        "pick": lambda state: {"picked": desk(models).pick(DRAFTS, input="Where?").to_dict()},
    }
    apps = {
        name: StateGraph(Ticket).add_node("check", node).add_edge(START, "check").compile(saver)
        for name, node in nodes.items()
    }
    reviewer = ReviewMiddleware(timeout=600, revision_tools=[], **reviewing(models))
    guard = ToolGuard(
        {"refund": Cascade([build, LLMJudge("Fair.", model=models.judge), HumanJudge("Pay it?")])}
    )
    return apps | {
        "middleware": create_agent(models.author, middleware=[reviewer], checkpointer=saver),
        "guard": create_agent(models.agent, [refund], middleware=[guard], checkpointer=saver),
    }


def thread(name):
    return {"configurable": {"thread_id": name}}


def lost(stored, now, place=""):
    """The places in stored JSON that `now` lacks or has changed. A later release may add keys."""
    if isinstance(stored, dict) and isinstance(now, dict):
        pairs = {key: (value, now.get(key, ...)) for key, value in stored.items()}
    elif isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        pairs = dict(enumerate(zip(stored, now, strict=True)))
    else:
        return [] if stored == now else [place]
    return [each for key, pair in pairs.items() for each in lost(*pair, f"{place}/{key}")]
