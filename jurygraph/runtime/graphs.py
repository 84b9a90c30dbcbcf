"""The types and limits of our graphs."""

from typing import Any

from langgraph.graph.state import CompiledStateGraph, StateGraph

Builder = StateGraph[Any, Any, Any, Any]
Graph = CompiledStateGraph[Any, Any, Any, Any]

MAX_SEATS = 256

MAX_STEPS = 10_000
"""Our graphs' recursion limit, whatever the caller's. Our own budgets end our loops."""
