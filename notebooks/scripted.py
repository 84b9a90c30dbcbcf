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


def jurors() -> ScriptedModel:
    """Plays the jurors and the foreman of 4-deciding-and-reconsidering.ipynb.

    Each goes by the first of these facts that is in its prompt, and quotes it.
    """
    facts = [
        ("none of 5,000 orders was charged twice", "Ship today", "The fault is fixed."),
        ("3 of 200 orders were charged twice", "Wait", "It charges customers twice."),
        ("All 412 tests pass", "Ship today", "Nothing is known to be wrong."),
    ]
    case_for = {"Ship today": "A delay costs sales.", "Wait": "Tests can miss a fault."}

    def reply(messages):
        prompt = messages[-1].text
        known = [(fact, choice, why) for fact, choice, why in facts if fact in prompt]
        if decided := re.search(r"<decision>\nChoice: (.+)", prompt):  # the foreman writes it up
            return {"reasons": [why for _, choice, why in known if choice == decided[1]][:1]}
        fact, choice, why = known[0]
        vote = {"choice": choice, "quotes": [fact], "confidence": 80, "grade": "A"}
        vote["scores"] = [4, 4]
        if "<your_position>" not in prompt:  # the blind round
            return vote | {"arguments": [why, case_for[choice]]}
        [against] = [argument for option, argument in case_for.items() if option != choice]
        return vote | {
            "steelman": against,
            "rebuttal": why,
            "would_change": "Another trial on staging.",
            "reason": why,
        }

    return ScriptedModel(reply)
