"""The final state of a LangChain agent that has a `response_format`."""

from collections.abc import Sequence
from itertools import takewhile

from jurygraph.core.case import Case
from jurygraph.core.values import Json

_ACKNOWLEDGED = "Returning structured response"


def without_response_tool(case: Case) -> Case:
    """The agent may answer through a made-up tool, whose result repeats the answer. As context,
    that would support any answer. So its calls go, and the output is the last reply."""
    name = _response_tool(case.messages or ())
    if name is None:
        return case
    messages = []
    for message in case.messages or ():
        if message["role"] != "tool" or message.get("name") != name:
            calls = [call for call in message.get("tool_calls", ()) if call["name"] != name]
            if calls or message["content"] or "tool_calls" not in message:
                messages.append(message | {"tool_calls": calls})
    reply = {"role": "assistant", "content": case.output}
    return case.model_copy(update={"messages": [*messages, reply]})


def _response_tool(messages: Sequence[Json]) -> str | None:
    """Of the last calls, the one that LangChain acknowledged as the response."""
    results = takewhile(lambda message: message["role"] == "tool", reversed(messages))
    acknowledged = (each for each in results if each["content"].startswith(_ACKNOWLEDGED))
    return next((result.get("name") for result in acknowledged), None)
