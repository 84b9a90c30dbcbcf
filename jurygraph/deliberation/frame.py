"""Frame: the question in a form that can be decided, after at most one question back."""

from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import interrupt

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.deliberation.chamber import Chamber, add_usage, spent_on
from jurygraph.deliberation.forms import PLAIN_RUBRIC, frame_form
from jurygraph.deliberation.prompts import frame_prompt
from jurygraph.deliberation.record import Frame
from jurygraph.deliberation.request import read_request


async def frame(chamber: Chamber, state: Json) -> Json:
    """Runs a second time for a clarifying question, so that a pause repeats no call."""
    if "question" in state or not state.get("ask"):
        update = await _open(chamber, state)
    else:
        chamber.stamp.check(state["stamp"])
        update = await _clarify(chamber, state)
    if not update["ask"]:
        shown = {**update["frame"], "evidence": list(update["frame"]["evidence"])}
        chamber.emit({**state, **update}, "framed", frame=shown)
    return update


async def _open(chamber: Chamber, given: Json) -> Json:
    request = read_request(given)
    # A thread that is invoked again still holds all of its previous question.
    state: Json = {
        "stamp": chamber.stamp.write(given),
        "case_id": given.get("case_id"),
        "ask": None,
    }
    state |= {"panel": [], "jurors": [], "rounds": 0, "caveats": [], "tally": {}, "decision": {}}
    options = request["options"]
    fields = {**request, "leading": options[0] if options else None}
    usage = Usage()
    if not (options and request["rubric"]):
        form = frame_form(request, may_ask=True)
        try:
            framed, usage = await chamber.ask_foreman(
                state, frame_prompt(request, form.properties, None), form
            )
        except Failure as failure:
            if not options or failure.kind == "too_long":
                what = "The question wasn't framed (giving its options would avoid that)"
                raise chamber.give_up(state, what, failure) from None
            framed, usage = {"rubric": PLAIN_RUBRIC}, spent_on(failure)
            state["caveats"] = [f"A general rubric was used, as framing failed: {failure.message}"]
        fields |= framed
    ask = fields.pop("ask", None)
    can_pause = get_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER) is not None
    if can_pause and given.get("clarify", True):
        state["ask"] = ask and {"text": ask, "options": options, "rubric": request["rubric"]}
    found = Frame(asked=request["question"], **fields)
    return state | {"frame": found.to_dict(), "usage": usage.to_dict()}


async def _clarify(chamber: Chamber, state: Json) -> Json:
    draft, ask = state["frame"], state["ask"]
    question = {"judge": "foreman", "text": ask["text"]}
    while not isinstance(answer := interrupt(question), str):
        problem = f"{answer!r:.80} is not a text. Answer in words, or with a blank to go on."
        question = {**question, "problem": problem}
    if not answer.strip():
        return {"ask": None, "frame": draft}
    clarification = f"{ask['text']}\n{answer.strip()}"
    request = {**ask, "question": draft["asked"], "evidence": draft["evidence"]}
    form, caveats = frame_form(request, may_ask=False), []
    try:
        framed, usage = await chamber.ask_foreman(
            state, frame_prompt(request, form.properties, clarification), form
        )
        del framed["ask"]
    except Failure as failure:
        framed, usage = {"question": draft["asked"], "reading": None}, spent_on(failure)
        caveats = [f"The options and rubric predate the clarification: {failure.message}"]
    return {
        "ask": None,
        "frame": Frame.of({**draft, **framed, "clarification": clarification}).to_dict(),
        "usage": add_usage(state, usage).to_dict(),
        "caveats": caveats,
    }
