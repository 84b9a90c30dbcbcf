"""Frame: the question in a form that can be decided, after at most one question back."""

from dataclasses import replace

from langgraph.config import get_config
from langgraph.types import interrupt

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.core.values import Json
from jurygraph.deliberation.forms import PLAIN_RUBRIC, Framing, frame_form
from jurygraph.deliberation.prompts import frame_prompt
from jurygraph.deliberation.record import Frame
from jurygraph.deliberation.request import Basis, Request, read_request
from jurygraph.deliberation.seating import private_evidence
from jurygraph.deliberation.state import QuestionBack, State
from jurygraph.deliberation.step import Step
from jurygraph.models.caching import Answer
from jurygraph.runtime import internals


async def frame(state: State, step: Step) -> State:
    """Runs a second time for a clarifying question, so that a pause repeats no call."""
    ask, is_new_question = state.get("ask"), "question" in state
    if ask and not is_new_question:
        step.setup.stamp.check(state["stamp"])
        update = await _clarify(state, step, ask)
    else:
        update = await _open(state, replace(step, rounds=0))
    if not update["ask"]:
        framed = update["frame"]
        step.emit("framed", frame={**framed, "evidence": list(framed["evidence"])})
    return update


async def _open(given: State, step: Step) -> State:
    request = read_request(given)
    options, jurors = request["options"], step.setup.jurors_for(request)
    private = private_evidence(jurors, request["evidence"])
    framing, usage, caveats = Framing(), Usage(), []
    if not (options and request["rubric"]):
        try:
            framing, usage, _ = await _ask_foreman(step, request, private)
        except Failure as failure:
            if not options or failure.kind == "too_long":
                what = "The question wasn't framed (giving its options would avoid that)"
                raise step.give_up(what, failure, spent_before=Usage()) from None
            framing, usage = Framing(rubric=list(PLAIN_RUBRIC)), spent_on(failure)
            caveats.append(f"A general rubric was used, as framing failed: {failure.message}")

    ask = None
    if (text := framing.pop("ask", None)) and given.get("clarify", True) and _can_pause():
        ask = QuestionBack(text=text, options=options, rubric=request["rubric"])
    fields: Json = {**request, "asked": request["question"], "private": private}
    fields |= {"leading": options[0] if options else None, **framing}
    if basis := fields.pop("reconsiders", None):
        fields |= Basis.of(basis).model_dump(exclude={"jurors"})
    framed = Frame.of(fields)
    return {
        "stamp": step.setup.stamp.write(dict(given)),
        "case_id": given.get("case_id"),
        "ask": ask,
        "frame": framed.to_dict(),
        "usage": usage.to_dict(),
        "caveats": caveats,
        "panel": [dict(juror) for juror in jurors] if basis else [],
        # A thread that is invoked again still holds all of its previous question.
        "voted_on": "",
        "jurors": [],
        "rounds": 0,
        "tally": {},
        "decision": {},
    }


async def _clarify(state: State, step: Step, ask: QuestionBack) -> State:
    draft = Frame.of(state["frame"])
    answer = _wait_for_answer(ask["text"])
    if not answer:
        return {"ask": None, "frame": state["frame"]}

    clarification = f"{ask['text']}\n{answer}"
    request = Request(
        question=draft.asked, options=ask["options"], rubric=ask["rubric"], evidence=draft.evidence
    )
    caveats = []
    try:
        framing, usage, _ = await _ask_foreman(step, request, draft.private, clarification)
        del framing["ask"]
    except Failure as failure:
        framing, usage = Framing(question=draft.asked, reading=None), spent_on(failure)
        caveats.append(f"The options and rubric predate the clarification: {failure.message}")
    return {
        "ask": None,
        "frame": Frame.of({**state["frame"], **framing, "clarification": clarification}).to_dict(),
        "usage": (Usage.of(state["usage"]) + usage).to_dict(),
        "caveats": caveats,
    }


async def _ask_foreman(
    step: Step, request: Request, private: list[str], clarification: str | None = None
) -> Answer[Framing]:
    """It sees no private evidence, as every juror reads what it writes."""
    shared = {name: text for name, text in request["evidence"].items() if name not in private}
    request = {**request, "evidence": shared}
    form = frame_form(request, may_ask=clarification is None)
    return await step.ask_foreman(frame_prompt(request, form.properties, clarification), form)


def _can_pause() -> bool:
    return get_config()["configurable"].get(internals.CHECKPOINTER) is not None


def _wait_for_answer(text: str) -> str:
    question = {"judge": "foreman", "text": text}
    while not isinstance(answer := interrupt(question), str):
        problem = f"{answer!r:.80} is not a text. Answer in words, or with a blank to go on."
        question = {**question, "problem": problem}
    return answer.strip()
