"""A scripted model that plays the foreman and every juror, by what each prompt asks for.

    model = panel("AAB", {3: [flip("A")]})   # blind votes by seat, then each seat's later rounds

Jurors hold unless told otherwise. `frame=`, `panel=` and `verdict=` override the foreman's fields.
An exception in place of any reply is raised, and a text is sent as it is.
"""

import re
from collections import Counter

from langchain_core.messages import AIMessage

from jurygraph.testing import ScriptedModel

GIVEN = {"options": ["A", "B"], "rubric": ["cost", "speed"]}
JURORS = ["astronomer", "botanist", "cartographer"]
DOWN = RuntimeError("the line went dead")

_MARKS = {
    '"leading":': "frame",
    '"personas":': "panel",
    '"arguments":': "blind",
    '"steelman":': "deliberate",
    '"next_step":': "verdict",
}
_FOREMAN = {
    "frame": {"question": "A or B?", "leading": "A", "ambiguous": False, **GIVEN},
    "panel": {
        "high_stakes": False,
        "personas": ["statistician", "team coach", "legal counsel"],
        "lenses": ["red-team", "steelman", "pre-mortem"],
        "concerns": ["money", "people", "contracts"],
    },
    "verdict": {
        "reasons": ["It is cheaper.", "It is faster."],
        "dissent": "It may not scale.",
        "riskiest_assumption": "Load stays flat.",
        "test": "Replay the busiest day.",
        "next_step": "Order it.",
    },
}


def phase_of(prompt):
    """The phase that a prompt belongs to, and the juror's seat (0 for the foreman)."""
    seat = re.search(r"You are juror (\d)", prompt)
    phase = next(name for mark, name in _MARKS.items() if f"\n{mark}" in prompt)
    return phase, int(seat[1]) if seat else 0


def flip(choice, **fields):
    return {"choice": choice, "reason": "I had missed that cost.", "cites": "1a", **fields}


def replier(blind="AAA", later=None, **foreman):
    """The function from a prompt to its reply."""
    rounds = Counter()

    def reply(prompt):
        phase, seat = phase_of(prompt)
        stance = {"grade": "B", "scores": [4] * _criteria(prompt), "confidence": 80}
        if phase == "blind":
            given = blind[seat - 1]
            given = {"choice": given} if isinstance(given, str) and len(given) < 5 else given
            usual = {
                "arguments": [f"Point one of seat{seat}.", f"Point two of seat{seat}."],
                "assumptions": [f"Hunch of seat{seat}."],
                **stance,
            }
        elif phase == "deliberate":
            given = [*(later or {}).get(seat, [])[rounds[seat] :], {}][0]
            rounds[seat] += 1
            usual = {
                "steelman": f"Objection of seat{seat}.",
                "rebuttal": f"Answer of seat{seat}.",
                "would_change": f"Trigger of seat{seat}.",
                "choice": re.search(r"<your_position.*>\nChoice: (.*)", prompt)[1],
                "reason": "Nothing moved me.",
                "cites": "none",
                **stance,
            }
        else:
            given, usual = foreman.get(phase, {}), _FOREMAN[phase]
        given = given(prompt) if callable(given) else given
        return {**usual, **given} if isinstance(given, dict) else given

    return reply


def _criteria(prompt):
    rubric = re.search(r"<rubric.*>\n(.*)", prompt)
    return rubric[1].count('", "') + 1 if rubric else 0


def panel(blind="AAA", later=None, *, name="scripted", **foreman):
    reply = replier(blind, later, **foreman)
    return ScriptedModel(lambda messages: reply(messages[1].text), model_name=name)


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])


def investigators(steps, blind="AAA", later=None, **foreman):
    """Each seat takes its `steps` and then gives its opinion, a function of its results or not."""

    def reply(messages):
        phase, seat = phase_of(messages[1].text)
        if phase != "blind":
            return others(messages[1].text)
        taken = sum(message.type == "ai" for message in messages)
        if taken < len(steps.get(seat, ())):
            step = steps[seat][taken]
            return step(messages) if callable(step) else step
        results = "\n".join(each.text for each in messages if each.type == "tool")
        votes = [each(results) if callable(each) else each for each in blind]
        return calling("give_opinion", **replier(votes)(messages[1].text))

    others = replier(later=later, **foreman)
    return ScriptedModel(reply)


def citing(words, choice):
    """A flip that cites whichever point holds these words, if the prompt has one."""

    def respond(prompt):
        label = re.search(rf"(?m)^(?:Checked quotation )?(\d[a-z])\. .*{re.escape(words)}", prompt)
        return flip(choice, cites=label[1]) if label else {}

    return respond


def two_models(blind="AAA", later=None, **foreman):
    """Seats 1, 3 and 5 get the first."""
    return [panel(blind, later, name=name, **foreman) for name in ("acme:owl-9", "zed/yak-2")]


def asked(*models):
    """How often each phase and seat was asked."""
    return Counter(phase_of(call[1].text) for model in models for call in model.calls)


def prompts(phase, *models):
    """Each call of a phase, as its seat and the text of all its messages."""
    calls = [(phase_of(call[1].text), call) for model in models for call in model.calls]
    return [
        (seat, "\n".join(message.text for message in call))
        for (found, seat), call in calls
        if found == phase
    ]
