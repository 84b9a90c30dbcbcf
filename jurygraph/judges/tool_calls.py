"""Checking an agent's tool calls with plain code, at no model cost."""

import json
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal

from jurygraph.core.case import Case
from jurygraph.core.checks import checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.lists import read_data
from jurygraph.core.message_forms import is_conversation
from jurygraph.core.messages import read_messages
from jurygraph.core.tool_calls import ARGUMENT_KEYS, read_call
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.text.matching import texts

_MAX_EXPECTED = 1_000
_MOST_TOLD = 5
_ABOUT_A_CALL = ("name", "id", "call_id", "type", "index", "function", *ARGUMENT_KEYS)


class ToolCalls(Judge):
    """Passes when the conversation has the `expected` calls, by default those in the reference.

    A call is a tool's name, or `{"name": …, "args": {…}}`. With `order="any"` or `"in_order"`,
    other calls may come between; `"exact"` allows none. `args="subset"` compares the arguments
    that are listed, `"exact"` also refuses others, and `"ignore"` compares names alone. Any call
    of a `forbidden` tool fails.

    >>> ToolCalls(["search", {"name": "book", "args": {"seats": 2}}], forbidden=["refund"])
    """

    volatile = False
    scored = False

    @checked
    def __init__(
        self,
        expected: Sequence[str | Mapping[str, Any]] | None = None,
        *,
        order: Literal["any", "in_order", "exact"] = "any",
        args: Literal["subset", "exact", "ignore"] = "subset",
        forbidden: str | Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.expected = None if expected is None else _read_expected(expected)
        self.order, self.args = order, args
        self.forbidden = texts("forbidden", forbidden) if forbidden else []
        if self.expected == [] and order != "exact" and not self.forbidden:
            raise InputError('This could never fail. To allow no call at all, add order="exact".')
        if both := [call["name"] for call in self.expected or () if call["name"] in self.forbidden]:
            raise InputError(f"{both[0]!r} is both expected and forbidden. Choose one.")
        needs_reference = expected is None and not self._may_go_without
        self.needed_fields = ("messages", "reference") if needs_reference else ("messages",)

    @property
    def _may_go_without(self) -> bool:
        """Whether it can be meant as a ban alone, for a case without a reference."""
        return bool(self.forbidden) and (self.order, self.args) == ("any", "subset")

    def settings(self) -> Json:
        return {**super().settings(), "expected": self.expected, "forbidden": self.forbidden}

    def assess(self, case: Case) -> Judgment:
        if not case.messages:
            raise Failure("missing_field", "The case has no messages, whose calls this checks.")
        made = _calls_in(case.messages)
        expected = self._in_reference(case) if self.expected is None else self.expected
        problems = [
            f"Call {number}, {_shown(call)}, is of a forbidden tool."
            for number, call in enumerate(made, 1)
            if call["name"] in self.forbidden
        ]
        check = {"any": self._in_any_order, "in_order": self._in_order, "exact": self._exactly}
        problems += check[self.order](expected, made)
        if problems:
            more = [f"And {len(problems) - _MOST_TOLD:,} more."] if problems[_MOST_TOLD:] else []
            return Judgment(passed=False, reasoning=" ".join(problems[:_MOST_TOLD] + more))
        if made and not (expected or self.forbidden):
            unchecked = 'No call is expected, and others are allowed. order="exact" allows none.'
            return Judgment(status="abstain", reasoning=unchecked)
        found = f"Every expected call was made ({len(expected)} of {len(made)} calls)."
        found = found if expected else "No call is expected."
        ban = " No forbidden tool was called." if self.forbidden else ""
        return Judgment(passed=True, reasoning=found + ban)

    def _in_reference(self, case: Case) -> list[Json]:
        if not (case.reference or "").strip():
            if self._may_go_without:
                return []
            raise Failure(
                "missing_field", "The case has no reference. Give it one, or give `expected`."
            )
        try:
            if (listed := read_data(case.reference or "")) is None:
                raise InputError(f'{case.reference!r:.60} is not a list, such as ["search"].')
            return _read_expected(listed)
        except InputError as error:
            message = f"The reference names no calls: {error} To ignore it, give `expected`."
            raise Failure("bad_reference", message) from None

    def _in_any_order(self, expected: list[Json], made: list[Json]) -> list[str]:
        """One call meets one expectation, and first come, first served could waste one."""
        import networkx

        graph: networkx.Graph[int] = networkx.Graph()
        graph.add_nodes_from(wanted := [~at for at in range(len(expected))])
        for node in wanted:
            fitting = [at for at, call in enumerate(made) if self._fits(expected[~node], call)]
            graph.add_edges_from((node, at) for at in fitting[: len(expected)])
        pairs = networkx.bipartite.maximum_matching(graph, top_nodes=wanted)
        spare = {at: call for at, call in enumerate(made) if at not in pairs}
        return [self._missing(expected[~node], spare) for node in wanted if node not in pairs]

    def _in_order(self, expected: list[Json], made: list[Json]) -> list[str]:
        if problems := self._in_any_order(expected, made):
            return problems
        rest, last = iter(enumerate(made, 1)), 0
        for wanted in expected:
            found = next((number for number, call in rest if self._fits(wanted, call)), None)
            if found is None:
                return [
                    f"{_shown(wanted)} should come after call {last}, {_shown(made[last - 1])}."
                ]
            last = found
        return []

    def _exactly(self, expected: list[Json], made: list[Json]) -> list[str]:
        for at, (wanted, call) in enumerate(zip_longest(expected, made)):
            if wanted is None:
                return [f"Call {at + 1}, {_shown(call)}, was not expected."]
            if call is None or wanted["name"] == call["name"]:
                if call is None or not self._fits(wanted, call):
                    return [self._missing(wanted, {at: call} if call else {})]
            else:
                return [f"Call {at + 1} is {_shown(call)}, but {_shown(wanted)} was expected."]
        return []

    def _missing(self, wanted: Json, spare: Mapping[int, Json]) -> str:
        """Say how the nearest call of that tool differs, if there is one."""
        near = {
            at: self._differences(wanted, call)
            for at, call in spare.items()
            if call["name"] == wanted["name"]
        }
        if not near:
            return f"The call {_shown(wanted)} is missing."
        at = min(near, key=lambda at: len(near[at]))
        return f"Call {at + 1}, of {wanted['name']}, is wrong: {'; '.join(near[at][:_MOST_TOLD])}."

    def _fits(self, wanted: Json, call: Json) -> bool:
        return wanted["name"] == call["name"] and not self._differences(wanted, call)

    def _differences(self, wanted: Json, call: Json) -> list[str]:
        if not isinstance(given := call["args"], dict):
            return [f"its arguments are no JSON object, but {_json(given)}"]
        if self.args == "ignore" or "args" not in wanted:
            return []
        found = []
        for key, value in wanted["args"].items():
            if key not in given:
                found.append(f"{key} is missing")
            elif not _same(value, given[key]):
                found.append(f"{key} is {_json(given[key])}, not {_json(value)}")
        if self.args == "exact":
            found += [f"{key} was not expected" for key in given if key not in wanted["args"]]
        return found


def _calls_in(messages: Sequence[Json]) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls", ())]


def _read_expected(given: Any) -> list[Json]:
    """Names and calls, or a conversation that shows the right ones."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if is_conversation(listed):
        listed = _calls_in(read_messages(listed)[0])
    if len(listed) > _MAX_EXPECTED:
        raise InputError(
            f"{len(listed):,} calls are expected, over the limit of {_MAX_EXPECTED:,}."
        )
    return [_expectation({"name": each} if isinstance(each, str) else each) for each in listed]


def _expectation(written: Any) -> Json:
    call = read_call(written)
    call.pop("id", None)
    if not isinstance(call.get("args", {}), dict):
        raise InputError(
            f"The arguments of {call['name']} are {call['args']!r:.60}. Give a mapping."
        )
    # Arguments under a key that we don't read would go unchecked.
    fields = dict(written)
    for key, value in (fields | dict(fields.get("function") or {})).items():
        if "args" not in call and key not in _ABOUT_A_CALL and value is not None:
            raise InputError(
                f'The call of {call["name"]} has {key!r:.40}. Put arguments in "args".'
            )
    return call


def _same(one: object, other: object) -> bool:
    """As JSON values. To Python, `True` is 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _shown(call: Json) -> str:
    return f"{call['name']}({_json(call['args']) if call.get('args') else ''})"


def _json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:199]}…"
