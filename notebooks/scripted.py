"""Stand-ins for a model, so that the notebooks run with no key. Every reply here is scripted."""

import re

from langchain_core.messages import AIMessage

from jurygraph.testing import ScriptedModel


def judge() -> ScriptedModel:
    """Rules by one crude test: are the output's numbers in the context?"""
    return ScriptedModel(_rule)


def _rule(messages):
    case = dict(re.findall(r"<(\w+)>\n(.*?)\n</\1>", messages[-1].text, re.DOTALL))
    known = re.findall(r"\d+", case["context"])
    for number in re.findall(r"\d+", case["output"]):
        if number not in known:
            return {"reasoning": f"Scripted: {number} is not in the context.", "verdict": "fail"}
    return {"reasoning": "Scripted: it has no number that the context lacks.", "verdict": "pass"}


def agent() -> ScriptedModel:
    """Plays the agent of 2-guarding-an-agent.ipynb, and its judge."""

    def reply(messages):
        last = messages[-1]
        if "<output>" in last.text:
            return _rule(messages)
        if last.type == "tool":
            return "Your refund is on its way." if last.text == "Paid." else "I can't refund that."
        if "<feedback>" in last.text:
            return "You can return it within 14 days."
        if amount := re.search(r"\$(\d+)", last.text):
            call = {"name": "refund", "args": {"amount": int(amount[1])}, "id": "1"}
            return AIMessage("", tool_calls=[call])
        return "You can return it within 30 days."

    return ScriptedModel(reply)
