"""The types and limits of our graphs."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph, StateGraph

Builder = StateGraph[Any, Any, Any, Any]
Graph = CompiledStateGraph[Any, Any, Any, Any]

MAX_SEATS = 256

# Left alone, LangGraph gives sync nodes a handful of threads, and inside a RunnableLambda 25
# steps. Our own budgets end our loops.
LIMITS: RunnableConfig = {"max_concurrency": MAX_SEATS, "recursion_limit": 10_000}
