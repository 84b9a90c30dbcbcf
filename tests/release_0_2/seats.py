"""A user's graph and chain in seats. Their functions are hashed, so don't edit them."""

from typing import TypedDict

from langchain_core.output_parsers import JsonOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from jurygraph import Cascade


class Inspection(TypedDict, total=False):
    output: str
    reasoning: str
    verdict: bool


def own_seats(models):
    """The graph calls a model, and then waits for a person."""

    def look(state):
        return {"reasoning": models.second.invoke(state["output"]).text}

    def ask(state):
        return {"verdict": interrupt("Is it right?")}

    graph = StateGraph(Inspection).add_sequence([look, ask]).add_edge(START, "look").compile()
    prompt = ChatPromptTemplate.from_messages([("user", "Is {output} right?")])
    return Cascade({"chain": prompt | models.judge | JsonOutputParser(), "graph": graph})
