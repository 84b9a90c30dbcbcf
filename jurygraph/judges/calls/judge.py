"""Checking an agent's tool calls with plain code, at no model cost."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal

from jurygraph.core.case import Case
from jurygraph.core.checks import checked
from jurygraph.core.errors import Failure, InputError
from jurygraph.core.judgment import Judgment
from jurygraph.core.lists import read_data
from jurygraph.core.message_forms import filled, is_conversation
from jurygraph.core.messages import read_messages
from jurygraph.core.tool_calls import ARGUMENT_KEYS, read_call
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.judges.calls.matching import Matching, shown
from jurygraph.judges.text.matching import texts

_MAX_EXPECTED = 1_000
_MOST_TOLD = 5
_CALL_IN_TEXT = re.compile(
    r"<(tool_calls?|function_?calls?|\|python_tag\|)>|<function=|\[TOOL_CALLS]"
    r"""|["'](tool_calls["']: ?\[\s*\{|(tool_?use|function_?call)["'](?!: ?(null|None)))""",
    re.IGNORECASE,
)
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
        if problems := list(islice(self._problems(expected, made), _MOST_TOLD + 1)):
            more = ["There are more."] if problems[_MOST_TOLD:] else []
            return Judgment(passed=False, reasoning=" ".join(problems[:_MOST_TOLD] + more))
        if self.forbidden or self.order == "exact":
            _check_all_were_read(case.messages, case.output)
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

    def _problems(self, expected: list[Json], made: list[Json]) -> Iterator[str]:
        for number, call in enumerate(made, 1):
            if call["name"] in self.forbidden:
                yield f"Call {number}, {shown(call)}, is of a forbidden tool."
        if self.args == "ignore":
            expected = [{"name": call["name"]} for call in expected]
        calls = Matching(expected, made, exact_args=self.args == "exact")
        check = {"any": calls.in_any_order, "in_order": calls.in_order, "exact": calls.exactly}
        yield from check[self.order]()


def _calls_in(messages: Sequence[Json]) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls", ())]


def _check_all_were_read(messages: Sequence[Json], output: str) -> None:
    """Before passing a conversation for the calls that it doesn't have."""

    def unread(problem: str) -> Failure:
        return Failure("unread_call", f'{problem}. Put every call in a message\'s "tool_calls".')

    ids: set[str] = set()
    for number, message in enumerate(messages, 1):
        ids.update(call["id"] for call in message.get("tool_calls", ()))
        if message["role"] == "tool" and message["tool_call_id"] not in ids:
            raise unread(f"Message {number} is the result of a call that doesn't come before it")
        if message["role"] == "assistant" and _CALL_IN_TEXT.search(message["content"]):
            raise unread(f"Message {number} seems to have a call in its text")
    if _CALL_IN_TEXT.search(output):
        raise unread("The output seems to have a call in its text")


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
    fields = filled(written)
    inner = fields["function"] if isinstance(fields.get("function"), Mapping) else {}
    for key in fields | filled(inner):
        if "args" not in call and key not in _ABOUT_A_CALL:
            raise InputError(
                f'The call of {call["name"]} has {key!r:.40}. Put arguments in "args".'
            )
    return call
