"""All that we use of LangGraph's private parts. `tests/runtime/test_internals.py` tries each."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _config, _constants
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._utils import is_xxh3_128_hexdigest
from langgraph.types import Command

from jurygraph.runtime.graphs import Graph

Scratchpad = PregelScratchpad
"""What LangGraph keeps for a node while it runs: its counters, and its way to a resume's answer."""
MessageStreamer = StreamMessagesHandler
"""The callback handler behind `stream_mode="messages"`."""

# Keys of `config["configurable"]`.
CHECKPOINTER = _constants.CONFIG_KEY_CHECKPOINTER
CHECKPOINT_IDS = _constants.CONFIG_KEY_CHECKPOINT_MAP
SCRATCHPAD = _constants.CONFIG_KEY_SCRATCHPAD
IS_RESUMING = _constants.CONFIG_KEY_RESUMING
ANSWERS_BY_ID = _constants.CONFIG_KEY_RESUME_MAP
RUNTIME = _constants.CONFIG_KEY_RUNTIME
SUBGRAPH_STREAM = _constants.CONFIG_KEY_STREAM

# Channels of a checkpoint's pending writes, and the task that a bare answer is written under.
INTERRUPT = _constants.INTERRUPT
RESUME = _constants.RESUME
ERROR = _constants.ERROR
NO_TASK = _constants.NULL_TASK_ID

LEADS_TO = "branch:to:{}"
"""The channel that a checkpoint has if the node of this name is the next to run."""


def configurable_of(graph: Graph, config: RunnableConfig) -> dict[str, Any]:
    """What the graph would run with: the enclosing node's values, its own, and these."""
    return _config.ensure_config(graph.config, config)["configurable"]


def namespace_of(graph: Graph, config: RunnableConfig) -> str:
    """Where the graph keeps its checkpoints, if it is the first that its node calls."""
    return str(graph._own_checkpoint_config(config)["configurable"]["checkpoint_ns"])


def update_of(command: Command[Any]) -> dict[str, Any]:
    """The state keys that a command sets, whichever form its `update` has."""
    return dict(command._update_as_tuples())


def is_by_id(resume: object) -> bool:
    """Whether LangGraph takes it for answers by their questions' ids, be those known or not."""
    return isinstance(resume, dict) and all(is_xxh3_128_hexdigest(str(key)) for key in resume)
