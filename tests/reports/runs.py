"""Runs for the reports to show."""

from langchain_core.messages import AIMessage

from jurygraph import (
    AgentJudge,
    Cascade,
    Case,
    HumanJudge,
    Judgment,
    Jury,
    LLMJudge,
    Stage,
    evaluate,
)
from jurygraph.testing import ScriptedModel

ODD = (
    "</script></style></details><!-- <img src=x onerror=\"document.title='ran'\"> "
    "]]> &amp; {{ 7 * 7 }} $5 or $6 \u202eevil\x00\x1b[31m\uffff"
)
SPELLED = ODD.replace("\u202e", r"\u202e").replace("\x00", r"\x00").replace("\x1b", r"\x1b")


def saved(results, path):
    results.save(path)
    return path.read_text(encoding="utf-8")


def every_outcome():
    """Each case's id says what becomes of it. Its output holds the two model judges' replies."""

    def reader(place):
        def reply(messages):
            word = messages[1].text.partition("<output>")[2].split()[place]
            return "no idea" if word == "junk" else {"reasoning": f"I say {word}.", "verdict": word}

        return ScriptedModel(reply)

    def gate(case):
        if case.id == "crashed":
            raise RuntimeError("the disk is on fire")
        return Judgment(status="abstain" if case.id == "abstained" else "pass")

    panel = Jury(
        {
            "left": LLMJudge("The output is polite.", model=reader(0)),
            "right": LLMJudge("The output is brief.", model=reader(1)),
        },
        name="panel",
    )
    cases = [
        Case(id="passed", output="pass pass Zürich", label="pass", metadata={"team": "billing"}),
        Case(id="failed", output="fail fail", input="Where is my parcel?", label="fail"),
        Case(id="mislabelled", output="fail fail", label="pass"),
        Case(id="split", output="pass fail"),
        Case(id="garbled", output="pass junk"),
        Case(id="crashed", output="pass pass"),
        Case(id="abstained", output="pass pass"),
    ]
    jury = Cascade([gate, Stage(panel, stop_on="sure"), HumanJudge()], name="ladder")
    return evaluate(jury, cases)


def odd_everywhere():
    """`ODD` in every place where a user or a model can put text."""

    def look(query: str) -> str:
        """Look something up."""
        return ODD

    def crash(case):
        raise ValueError(ODD)

    def call(tool, **arguments):
        return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": "1"}])

    agent = ScriptedModel(
        call("look", query=ODD), call("judge_verdict", approved=False, feedback=ODD)
    )
    judges = {
        ODD: lambda case: Judgment(passed=False, reasoning=ODD, metadata={ODD: ODD}),
        "model": LLMJudge(ODD, model=ScriptedModel(ODD, model_name=ODD)),
        "agent": AgentJudge(ODD, model=agent, tools=[look]),
        "crash": crash,
    }
    texts = dict.fromkeys(["id", "input", "output", "reference", "context"], ODD)
    jury = Jury(judges, strategy="all_must_pass", name=ODD)
    return evaluate(jury, [Case(**texts, metadata={ODD: [ODD]})])
