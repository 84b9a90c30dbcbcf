"""The final state of a LangChain agent that has a `response_format`."""

from jurygraph.core.case import Case
from jurygraph.core.transcripts import last_echo


def without_response_tool(case: Case) -> Case:
    """The calls of the made-up tool by which it answered go, and the output is its last reply."""
    if (echo := last_echo(case.messages or ())) is None:
        return case
    name, messages = echo.get("name"), []
    for message in case.messages or ():
        if message["role"] != "tool" or message.get("name") != name:
            calls = [call for call in message.get("tool_calls", ()) if call["name"] != name]
            if calls or message["content"] or "tool_calls" not in message:
                messages.append(message | {"tool_calls": calls})
    reply = {"role": "assistant", "content": case.output}
    return case.model_copy(update={"messages": [*messages, reply]})
