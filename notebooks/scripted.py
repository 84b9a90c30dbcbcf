"""Stand-ins for a model, so that the notebooks run with no key. Every reply here is scripted."""

import re

from jurygraph.testing import ScriptedModel


def judge() -> ScriptedModel:
    """Rules by two crude tests: are the output's numbers in the context, and is a word rude?"""

    def reply(messages):
        case = dict(re.findall(r"<(\w+)>\n(.*?)\n</\1>", messages[-1].text, re.DOTALL))
        if "polite" in messages[0].text:
            rude = re.search(r"obviously|your fault", case["output"], re.IGNORECASE)
            reason = f'"{rude[0]}" talks down to the reader.' if rude else "no word is rude."
            return {"reasoning": f"Scripted: {reason}", "score": 2 if rude else 5}
        known = re.findall(r"\d+", case.get("context", ""))
        for number in re.findall(r"(?<!\[)\b\d+", case["output"]):
            if number not in known:
                return {
                    "reasoning": f"Scripted: {number} is not in the context.",
                    "verdict": "fail",
                }
        return {"reasoning": "Scripted: its numbers are in the context.", "verdict": "pass"}

    return ScriptedModel(reply)


def jurors() -> ScriptedModel:
    """Speaks for the three jurors and the foreman of 3-deliberation.ipynb, and on nothing else."""

    def reply(messages):
        persona = re.search(r"Persona: (.+)", messages[-1].text)
        return _JURORS[persona[1]] if persona else _FOREMAN

    return ScriptedModel(reply)


_JURORS = {
    "product manager": {
        "choice": "Ship it now",
        "confidence": 60,
        "grade": "C",
        "scores": [2, 5],
        "arguments": ["The only run that we have favours it.", "A rollback takes just a day."],
        "steelman": "The gain is smaller than the spread between seeds.",
        "rebuttal": "Even so, nothing suggests that it is worse.",
        "would_change": "A second seed under the baseline.",
    },
    "statistician": {
        "choice": "Run more seeds",
        "confidence": 85,
        "grade": "A",
        "scores": [5, 4],
        "arguments": ["The baseline's seeds span 1.9 points.", "A gain of 1.2 could be luck."],
        "steelman": "A rollback is cheap.",
        "rebuttal": "Nobody rolls back a model that is merely no better.",
        "would_change": "A gain well outside the spread.",
    },
    "operations lead": {
        "choice": "Run more seeds",
        "confidence": 75,
        "grade": "B",
        "scores": [4, 4],
        "arguments": ["Four more seeds take two days.", "The release is nine days away."],
        "steelman": "Users would get any gain sooner.",
        "rebuttal": "The release date is the same either way.",
        "would_change": "An earlier release.",
    },
}
_FOREMAN = {
    "reasons": [
        "The gain of 1.2 points is less than the 1.9 between the baseline's own seeds.",
        "Four more seeds take two days, and the release is nine days away.",
    ],
    "dissent": "Nothing suggests that the new model is worse, and a rollback takes a day.",
    "riskiest_assumption": "Five seeds are enough to tell the two models apart.",
    "test": "Work out the power of that comparison from the baseline's spread.",
    "next_step": "Start four more seeds today.",
}
