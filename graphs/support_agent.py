"""A support agent that pays no refund and gives no answer until its judges have passed it."""

import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from jurygraph import AgentJudge, Cascade, Case, HumanJudge, Judgment, Jury, LLMJudge, Stage
from jurygraph.judges import Regex
from jurygraph.models.local import ChatLocal
from jurygraph.review import ReviewMiddleware, ToolGuard

ORDERS = {
    "5521": {"item": "socks", "euros": 12, "state": "arrived damaged"},
    "5522": {"item": "boots", "euros": 140, "state": "arrived damaged"},
    "5523": {"item": "laces", "euros": 4, "state": "shipped, with no delivery date"},
}


def look_up_order(number: str) -> dict | str:
    """Give the item, the price and the state of the order with this number."""
    return ORDERS.get(number, "There is no such order.")


# It takes no amount, or a model could split a large refund into small ones that nobody sees.
def refund(number: str) -> str:
    """Pay back the full price of the order with this number."""
    if ORDERS[number]["state"] == "refunded":  # two calls can be passed before either is paid
        return "It is already refunded."
    ORDERS[number]["state"] = "refunded"
    return f"Refunded {ORDERS[number]['euros']} euros."


def is_damaged(case: Case) -> Judgment:
    order = ORDERS.get(case.metadata["args"]["number"], {"state": "unknown"})
    state = order["state"]
    return Judgment(passed=state == "arrived damaged", reasoning=f"The order's state is: {state}.")


def is_small(case: Case) -> Judgment:
    euros = ORDERS[case.metadata["args"]["number"]]["euros"]
    return Judgment(passed=euros <= 50, reasoning=f"The limit is 50 euros, and this is {euros}.")


refunds = Cascade([is_damaged, Stage(is_small, stop_on="pass"), HumanJudge("Pay this refund?")])
answers = Jury(
    {
        "no-card-number": Regex(r"\d(?:[ -]?\d){12,18}", negate=True),
        "no-promise": LLMJudge("The output promises nothing that is not in the context."),
        "accurate": AgentJudge("All that the output says about an order is true. Look it up."),
    },
    strategy="all_must_pass",
    early_stop="race",  # the first fail cancels the other judges
)
review = ReviewMiddleware(
    judges=answers,
    timeout=60,
    on_error="fail",
    on_reject="Sorry, I can't answer that here. Please write to our support team.",
    revision_tools=[look_up_order],  # a revision must not pay a refund
    agent_tools=[look_up_order],
)
monitor = ReviewMiddleware(
    judges=LLMJudge("helpfulness", name="helpful"),
    mode="background",
    sample=0.1,
    timeout=60,
    on_verdict=lambda verdict: print(f"[background] {verdict.status}"),
)
# With "rejudge", a refund that waits for a person outlasts a release that changes its judges.
guard = ToolGuard({"refund": refunds}, on_change="rejudge")

name = os.environ.get("JURYGRAPH_MODEL") or sys.exit("Set JURYGRAPH_MODEL to provider:name.")
# LangChain knows every kind of name but that of the embedded model.
model = ChatLocal(model=name.removeprefix("local:")) if name.startswith("local:") else name

graph = create_agent(
    model,
    tools=[look_up_order, refund],
    system_prompt="You answer a shop's customers. Look an order up first. Refund a damaged one.",
    # Other middleware first, then the background review, the blocking one and the guard.
    middleware=[ModelCallLimitMiddleware(run_limit=10), monitor, review, guard],
    # A pause needs a checkpointer. LangGraph's server brings its own.
    checkpointer=InMemorySaver() if __name__ == "__main__" else None,
)

if __name__ == "__main__":
    config = {"configurable": {"thread_id": "1"}}
    state = graph.invoke({"messages": [("user", "Order 5522 is damaged. Refund it.")]}, config)
    while "__interrupt__" in state:
        question = state["__interrupt__"][0]
        print(question.value["case"]["output"], question.value["votes"][-1]["reasoning"])
        answer = input(f"{question.value['text']} (yes/no) ")
        state = graph.invoke(Command(resume={question.id: answer}), config)
    print(state["messages"][-1].text)
    monitor.drain()
