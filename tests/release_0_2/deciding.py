"""The deliberations that release 0.2 stored. The tool is hashed by its source, so don't edit it."""

import re
import threading
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from jurygraph import Deliberation, InputError
from jurygraph.testing import ScriptedModel
from tests.release_0_2.jobs import RAN

REQUEST = {
    "options": ["Wait", "Resend"],
    "rubric": ["cost", "speed"],
    "evidence": {"ticket": "It is a week late.", "depot": "The van was lost in a flood."},
}
CHAT = [("user", "My parcel is late."), ("assistant", "Sorry."), ("user", "Wait, or resend?")]
JURORS = ["finance lead", "product manager", {"persona": "driver", "evidence": ["depot"]}]
FACT = "The van was lost in a flood"
STANCE = {"grade": "A", "scores": [4, 5], "confidence": 80}
OPINION = STANCE | {"choice": "Wait", "arguments": ["It is near.", "It is cheaper."]}


def track(parcel: int) -> str:
    """Where a parcel was last scanned."""
    RAN.append("track")
    return "Last scanned on Monday."


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])


def reply(messages):
    """Each juror uses the tool twice. Juror 1 invents a quotation, and 3 knows more."""
    prompt = messages[1].text
    if "<decision>" in prompt:
        return {"reasons": ["The van is lost."]}
    if "<your_position>" in prompt:
        said = dict.fromkeys(["steelman", "rebuttal", "would_change", "reason"], "It is lost.")
        return STANCE | said | {"choice": "Resend", "quotes": [FACT]}
    steps = [calling("track", parcel=7), calling("track", parcel=8)]
    if (taken := steps_taken(messages)) < len(steps):
        return steps[taken]
    own = {
        "1": {"quotes": ["It will come tomorrow"]},
        "2": {"quotes": ["Last scanned on Monday"]},
        "3": {"quotes": [FACT], "choice": "Resend"},
    }
    return calling("give_opinion", **OPINION | own[re.search(r"You are juror (\d)", prompt)[1]])


def steps_taken(messages):
    return sum(message.type == "ai" for message in messages)


def model():
    return ScriptedModel(reply)


def stopping_model():
    """Stops the run once every juror has used the tool twice."""
    everyone = threading.Barrier(len(JURORS), timeout=60)

    def stop(messages):
        if steps_taken(messages) < 2:
            return reply(messages)
        everyone.wait()
        return InputError("Stopped.")

    return ScriptedModel(stop)


def jury(model, **options):
    # A workspace is recorded by its absolute path, so its run wouldn't go on in a test's folder.
    return Deliberation(model, jurors=JURORS, tools=[track], **options)


class Chat(TypedDict, total=False):
    messages: list
    decision: dict


def app(model, saver):
    node = jury(model, max_steps=5, rounds=1).as_node(**REQUEST)
    return StateGraph(Chat).add_node("decide", node).add_edge(START, "decide").compile(saver)
