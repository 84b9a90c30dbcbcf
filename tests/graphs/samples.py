"""A copy of the ready-made graphs, and replies for the loopback server to give them."""

import json
import shutil
from pathlib import Path

from tests.servers import Reply

ROOT = Path(__file__).parents[2]


def copy_graphs(folder):
    """Builds and tests write into their workspace, so they run on a copy."""
    shutil.copytree(ROOT / "graphs", folder / "graphs", ignore=shutil.ignore_patterns("[._]*"))
    shutil.copy(ROOT / "langgraph.json", folder)


def sample(name):
    """A sample's cases, by id."""
    rows = map(json.loads, (ROOT / "graphs" / f"{name}.jsonl").read_text().splitlines())
    return {row["id"]: row for row in rows}


def text_of(request, index=-1):
    return request.body["messages"][index]["content"]


def ruling(passed):
    return {"reasoning": "Scripted.", "verdict": "pass" if passed else "fail"}


def opinion(choice):
    """One reply that fits every phase of a deliberation."""
    return {
        "personas": ["data engineer", "reliability engineer", "finance lead"],
        "arguments": ["The evidence points to it.", "It costs little."],
        "choice": choice, "grade": "B", "scores": [4, 4, 4], "confidence": 80,
        "steelman": "The other is simpler.", "rebuttal": "It loses work.",
        "would_change": "New evidence.", "reasons": ["The evidence points to it."],
    }  # fmt: skip


def auditor(request):
    """An agent judge that reads orders.py, and rejects a query made by formatting."""
    if request.body["messages"][-1]["role"] != "tool":
        return Reply(tools={"read_file": {"path": "orders.py"}})
    safe = "= ?" in text_of(request)
    return Reply(tools={"judge_verdict": {"feedback": "I read the query.", "approved": safe}})


def reviewed_agent():
    """A tool call, a draft that the judge rejects, and a revision that it passes."""
    return [
        Reply(tools={"look_up_order": {"number": "5521"}}),
        "It will arrive tomorrow.",
        {"reasoning": "No date is known.", "verdict": "fail"},
        "It shipped on Monday, with no delivery date yet.",
        ruling(True),
    ]


def support_agent(*replies, objects_to=None):
    """The agent gives these replies in turn, and its judges pass all else than `objects_to`.

    They race, so a request is told by what it holds and not by its place in the order.
    """
    left = list(replies)

    def reply(request):
        if text_of(request, 0).startswith("You answer a shop's customers."):
            return left.pop(0) if len(left) > 1 else left[0]
        if not request.body.get("tools"):
            return ruling(not (objects_to and objects_to in text_of(request)))
        if request.body["messages"][-1]["role"] != "tool":
            return Reply(tools={"look_up_order": {"number": "5522"}})
        return Reply(tools={"judge_verdict": {"feedback": "I looked it up.", "approved": True}})

    return reply


def refund(number):
    return Reply(tools={"refund": {"number": number}})
