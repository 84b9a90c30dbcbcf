"""Setting the calls that were made beside those that were expected, and saying what is amiss."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from jurygraph.core.values import Json

_MOST_DIFFERENCES = 5


class _Pattern(NamedTuple):
    """What an expected call fixes. With no `keys`, that is all of the arguments."""

    name: str
    keys: tuple[str, ...] | None
    values: str


@dataclass(frozen=True)
class Matching:
    """Each of its methods yields the problems. With `exact_args`, no argument may be unlisted."""

    expected: list[Json]
    made: list[Json]
    exact_args: bool

    def in_any_order(self) -> Iterator[str]:
        """One call meets one expectation. First come, first served could waste one, so the calls
        are shared out as a flow, over which many of the same expectation cost no more than one."""
        import networkx

        patterns = [self._pattern(wanted) for wanted in self.expected]
        needed = Counter(patterns)
        graph: networkx.DiGraph[object] = networkx.DiGraph()
        graph.add_nodes_from(["expected", "made"])
        graph.add_edges_from(("expected", each, {"capacity": n}) for each, n in needed.items())
        for name, keys in dict.fromkeys((each.name, each.keys) for each in needed):
            for at, call in enumerate(self.made):
                if call["name"] == name and (pattern := _pattern_of(call, keys)) in needed:
                    graph.add_edges_from([(pattern, at), (at, "made")], capacity=1)
        flow = networkx.maximum_flow(graph, "expected", "made")[1]
        spare = {at: call for at, call in enumerate(self.made) if not flow.get(at, {}).get("made")}
        met = flow["expected"]
        for wanted, pattern in zip(self.expected, patterns, strict=True):
            met[pattern] -= 1
            if met[pattern] < 0:
                yield self._missing(wanted, spare)

    def in_order(self) -> Iterator[str]:
        rest, last = iter(enumerate(self.made, 1)), 0
        for wanted in self.expected:
            found = next((number for number, call in rest if self._fits(wanted, call)), None)
            if found is None:
                if problem := next(self.in_any_order(), None):
                    yield problem
                else:
                    before = shown(self.made[last - 1])
                    yield f"{shown(wanted)} should come after call {last}, {before}."
                return
            last = found

    def exactly(self) -> Iterator[str]:
        """Only the first problem: after it, every call may be out of step."""
        for at, (wanted, call) in enumerate(zip_longest(self.expected, self.made)):
            if wanted is None:
                yield f"Call {at + 1}, {shown(call)}, was not expected."
            elif call is None:
                yield self._missing(wanted, {})
            elif wanted["name"] != call["name"]:
                yield f"Call {at + 1} is {shown(call)}, but {shown(wanted)} was expected."
            elif not self._fits(wanted, call):
                yield self._missing(wanted, {at: call})
            else:
                continue
            return

    def _pattern(self, wanted: Json) -> _Pattern:
        args = wanted.get("args", {})
        keys = None if self.exact_args and "args" in wanted else tuple(sorted(args))
        return _pattern_of({**wanted, "args": args}, keys)

    def _fits(self, wanted: Json, call: Json) -> bool:
        return wanted["name"] == call["name"] and not self._differences(wanted, call)

    def _missing(self, wanted: Json, spare: Mapping[int, Json]) -> str:
        """Say how the nearest call of that tool differs, if there is one."""
        near = {
            at: self._differences(wanted, call)
            for at, call in spare.items()
            if call["name"] == wanted["name"]
        }
        if not near:
            return f"The call {shown(wanted)} is missing."
        at = min(near, key=lambda at: len(near[at]))
        differences = "; ".join(near[at][:_MOST_DIFFERENCES])
        return f"Call {at + 1}, of {wanted['name']}, is wrong: {differences}."

    def _differences(self, wanted: Json, call: Json) -> list[str]:
        if not isinstance(given := call["args"], dict):
            return [f"its arguments are no JSON object, but {_brief(given)}"]
        found = []
        for key, value in wanted.get("args", {}).items():
            if key not in given:
                found.append(f"{key} is missing")
            elif _spelled(value) != _spelled(given[key]):
                found.append(f"{key} is {_brief(given[key])}, not {_brief(value)}")
        if self.exact_args and "args" in wanted:
            found += [f"{key} was not expected" for key in given if key not in wanted["args"]]
        return found


def _pattern_of(call: Json, keys: tuple[str, ...] | None) -> _Pattern:
    args = call["args"]
    if isinstance(args, dict) and keys is not None:
        args = {key: args[key] for key in keys if key in args}
    return _Pattern(call["name"], keys, _spelled(args))


def _spelled(value: object) -> str:
    """Equal for equal JSON values. To Python, `True` is 1, and to `dumps`, 2.0 isn't 2."""

    def number(written: str) -> float:
        return int(float(written)) if float(written).is_integer() else float(written)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


def shown(call: Json) -> str:
    return f"{call['name']}({_brief(call['args']) if call.get('args') else ''})"


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:199]}…"
