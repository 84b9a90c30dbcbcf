"""An agent under review, for the tests of the middleware."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from jurygraph import Judgment
from jurygraph.review import ReviewMiddleware

THREAD = {"configurable": {"thread_id": "1"}}


def calling(name, words="", **args):
    return AIMessage(words, tool_calls=[{"name": name, "args": args, "id": f"call-{args}"}])


def good(case):
    return Judgment(passed="good" in case.output, reasoning="FEEDBACK")


@tool
def look_up() -> str:
    """Look it up."""
    return "found"


def app(model, /, *, tools=(), before=(), after=(), response_format=None, **options):
    middleware = [*before, ReviewMiddleware(**{"judges": [good], **options}), *after]
    return create_agent(
        model,
        tools,
        middleware=middleware,
        response_format=response_format,
        checkpointer=InMemorySaver(),
    )


def texts(messages):
    return [message.text for message in messages]
