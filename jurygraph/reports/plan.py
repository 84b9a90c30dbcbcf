"""What a jury would do with a case, as plain data, as text and as a Mermaid diagram."""

import re
from collections.abc import Iterator, Sequence
from itertools import count as numbering
from itertools import pairwise

from jurygraph.analysis.mistakes import mistakes
from jurygraph.analysis.topology import longest_chain, shape, tree
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.reports.text import Outline, count, one_line

Plan = Json
Shape = Json

_GOES_ON = {"fail": "passed", "pass": "not passed", "sure": "not sure"}
# Even in quotes, Mermaid finds HTML, Markdown, maths, icons, directives and `direction LR`.
_SYNTAX = re.compile(r"[^\w ,.()-]|(?<![^\W_])[_-]|\.(?!\d)|\)(?= )|(?<=direction) ")


def plan_of(jury: Judge) -> Plan:
    """The jury's `tree`, `calls`, `longest_chain` and `warnings`. No judge or model is called."""
    graph = tree(jury)
    top = shape(jury, graph)
    chain = [{"path": list(path), "calls": calls} for path, calls in longest_chain(graph)]
    return {
        "tree": top,
        "calls": top["calls"],
        "longest_chain": chain,
        "warnings": [each._asdict() | {"path": list(each.path)} for each in mistakes(jury)],
    }


def as_text(plan: Plan) -> str:
    """The tree, the calls and the warnings, for a terminal."""
    lines = [str(_outline(plan["tree"])), "", f"Model calls a case: {_span(plan['calls'])}"]
    if chain := plan["longest_chain"]:
        calls = count(sum(step["calls"] for step in chain), "call")
        steps = " → ".join(_place(plan, step["path"]) for step in chain)
        lines.append(f"Longest chain: {calls} ({steps})")
    return "\n".join([*lines, *warning_lines(plan)])


def warning_lines(plan: Plan) -> list[str]:
    return [
        f"Warning, {_place(plan, each['path'])}: {one_line(each['message'], 1000)}"
        for each in plan["warnings"]
    ]


def traits(judge: Shape) -> str:
    """All that `shape` says about one judge but its name and seats, on one line."""
    said = [judge["type"], *judge["models"]]
    if "strategy" in judge:
        said.append(_strategy(judge["strategy"]))
        if judge["quorum"] not in (None, len(judge["seats"]) // 2 + 1):
            said.append(f"quorum {judge['quorum']}")
        if judge["on_error"] != "unknown":
            said.append(f"errors count as {judge['on_error']}")
        if judge["early_stop"]:
            said.append("race" if judge["early_stop"] == "race" else "early stop")
    if judge.get("weight", 1) != 1:
        said.append(f"weight {judge['weight']:g}")
    if judge.get("veto"):
        said.append("veto")
    if judge.get("stop_on"):
        said.append(f"stop on {judge['stop_on']}")
    if (most := judge["calls"]["most"]) > (0 if judge["seats"] else 1):
        said.append(f"{_span(judge['calls'])} call{'' if most == 1 else 's'}")
    return ", ".join(one_line(each) for each in said)


def _strategy(settings: Json) -> str:
    options = [
        f"{key} {' → '.join(value) if isinstance(value, list) else value}"
        for key, value in settings.items()
        if key not in ("type", "code", "id") and value != "fail"
    ]
    name = "own strategy" if settings["type"] == "function" else settings["type"]
    return f"{name} ({', '.join(options)})" if options else name


def _span(calls: dict[str, int]) -> str:
    return " to ".join(dict.fromkeys(f"{calls[key]:,}" for key in ("fewest", "most")))


def _place(plan: Plan, path: Sequence[str]) -> str:
    return "/".join(one_line(name) for name in path or [plan["tree"]["name"]])


def _outline(judge: Shape) -> Outline:
    return Outline(f"{one_line(judge['name'])}: {traits(judge)}", map(_outline, judge["seats"]))


def as_mermaid(plan: Plan) -> str:
    """A flowchart in which each jury is a box, and arrows lead from stage to stage."""
    numbers = numbering()

    def draw(judge: Shape, node: str) -> Iterator[str]:
        name, about = _inert(judge["name"]), _inert(traits(judge))
        if not judge["seats"]:
            yield f'{node}["{name}<br>{about}"]'
            return
        # Mermaid leaves room for one line of a box's title.
        yield f'subgraph {node}["{name} ({about})"]'
        inner = [(seat, f"n{next(numbers)}") for seat in judge["seats"]]
        for seat, member in inner:
            yield from (f"  {line}" for line in draw(seat, member))
        for (stage, before), (_, after) in pairwise(inner):
            if stage.get("stop_on"):
                yield f"  {before} -->|{_GOES_ON[stage['stop_on']]}| {after}"
        yield "end"

    return "\n".join(["flowchart TB", *(f"  {line}" for line in draw(plan["tree"], "top"))])


def _inert(text: str) -> str:
    return _SYNTAX.sub(lambda hit: f"#{ord(hit[0])};", one_line(text, 1000))
