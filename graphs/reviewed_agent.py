"""A support agent whose answers are reviewed, and revised if need be, before anyone sees them."""

import os
import sys

from langchain.agents import create_agent

from jurygraph import Case, Judgment, LLMJudge
from jurygraph.models.local import ChatLocal
from jurygraph.review import ReviewMiddleware

ORDERS = {
    "5521": "Shipped on Monday. The carrier has given no delivery date.",
    "5522": "Not shipped. The boots are out of stock until 12 May.",
}


def look_up_order(number: str) -> str:
    """Give the state of the order with this number."""
    return ORDERS.get(number, "There is no such order.")


def brief(case: Case) -> Judgment:
    words = len(case.output.split())
    return Judgment(passed=words <= 60, reasoning=f"The limit is 60 words, and this has {words}.")


name = os.environ.get("JURYGRAPH_MODEL") or sys.exit("Set JURYGRAPH_MODEL to provider:name.")
# LangChain knows every kind of name but that of the embedded model.
model = ChatLocal(model=name.removeprefix("local:")) if name.startswith("local:") else name
# The context holds what the agent's tools returned. It is empty if the agent skipped them.
grounded = LLMJudge("All that the output says about an order is in the context.", name="grounded")

graph = create_agent(
    model,
    tools=[look_up_order],
    system_prompt="You answer a shop's customers. Look an order up before you speak of it.",
    middleware=[ReviewMiddleware(judges=[brief, grounded], on_status=print)],
)

if __name__ == "__main__":
    state = graph.invoke({"messages": [("user", "When will order 5521 arrive?")]})
    print(state["messages"][-1].text)
