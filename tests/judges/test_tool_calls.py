import json
from itertools import permutations, product

import pytest
from langchain_core.messages import AIMessage, ChatMessage

from jurygraph import Case, InputError, load
from jurygraph.judges import ToolCalls
from tests.chats import BOOKING, assistant, call, user, with_calls

CASE = Case(messages=with_calls(call("search", q="Oslo"), call("book", seats=2, window=True)))


def book(**args):
    return {"name": "book", "args": args}


@pytest.mark.parametrize(
    ("expected", "options", "problem"),
    [
        (["book", "search"], {}, None),
        (["search", "book"], {"order": "exact"}, None),
        (["book"], {"order": "in_order"}, None),
        ([book(seats=2.0)], {}, None),
        ([book(seats=3)], {"args": "ignore"}, None),
        ([book(seats=2, window=True)], {"args": "exact"}, None),
        (["book"], {"args": "exact", "forbidden": ["refund"]}, None),
        (["pay"], {}, "The call pay() is missing."),
        (["Book"], {}, "The call Book() is missing."),
        (["book", "book"], {}, "The call book() is missing."),
        ([book(seats=3)], {}, "Call 2, of book, is wrong: seats is 2, not 3."),
        ([book(seats="2")], {}, 'Call 2, of book, is wrong: seats is 2, not "2".'),
        ([book(window=1)], {}, "Call 2, of book, is wrong: window is true, not 1."),
        ([book(meal=None)], {}, "Call 2, of book, is wrong: meal is missing."),
        ([book(seats=2)], {"args": "exact"}, "Call 2, of book, is wrong: window was not expected."),
        (["book", "search"], {"order": "in_order"}, "search() should come after call 2, book("),
        (["book", "search"], {"order": "exact"}, 'Call 1 is search({"q": "Oslo"}), but book()'),
        (["search"], {"order": "exact"}, "Call 2, book("),
        (["search", "book", "pay"], {"order": "exact"}, "The call pay() is missing."),
        (["search", book(seats=3)], {"order": "exact"}, "Call 2, of book, is wrong"),
        ([], {"order": "exact"}, 'Call 1, search({"q": "Oslo"}), was not expected.'),
        (None, {"forbidden": "search"}, 'Call 1, search({"q": "Oslo"}), is of a forbidden tool.'),
    ],
)
def test_it_says_which_call_is_missing_or_wrong(expected, options, problem):
    judgment = ToolCalls(expected, **options).vote(CASE)
    assert judgment.status == ("fail" if problem else "pass")
    assert judgment.reasoning.startswith(problem or "Every expected call was made")


def test_each_order_rules_as_a_search_of_all_pairings_does():
    kinds = [{}, {"x": 1}, {"x": 2}]
    lists = [each for size in (1, 2, 3) for each in product(kinds, repeat=size)]
    for made in lists:
        case = Case(messages=with_calls(*(call("book", **args) for args in made)))
        for wanted in lists:
            ways = [
                list(way)
                for way in permutations(range(len(made)), len(wanted))
                if all(
                    args.items() <= made[at].items() for args, at in zip(wanted, way, strict=True)
                )
            ]
            right = [
                bool(ways),
                any(way == sorted(way) for way in ways),
                list(range(len(made))) in ways,
            ]
            expected = [book(**args) for args in wanted]
            orders = ("any", "in_order", "exact")
            assert [ToolCalls(expected, order=each).assess(case).passed for each in orders] == right


@pytest.mark.parametrize(
    "written",
    [
        *(
            lambda args, key=key: [{"name": "book", key: args}]
            for key in ("args", "arguments", "kwargs")
        ),
        lambda args: [
            {"type": "function", "function": {"name": "book", "arguments": json.dumps(args)}}
        ],
        lambda args: book(**args),
        lambda args: str([book(**args)]),
        lambda args: with_calls(call("book", **args)),
    ],
)
def test_without_a_list_it_reads_the_reference(written):
    for seats, status in (2, "pass"), (3, "fail"):
        case = Case(messages=BOOKING, reference=written({"seats": seats}))
        assert ToolCalls().vote(case).status == status


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ({"output": "book", "reference": ["book"]}, "missing_field"),
        ({"messages": BOOKING}, "missing_field"),
        ({"messages": BOOKING, "reference": "A booking."}, "bad_reference"),
        ({"messages": BOOKING, "reference": [{"tool": "book"}]}, "bad_reference"),
        (
            {"messages": BOOKING, "reference": [{"name": "book", "params": {"a": 1}}]},
            "bad_reference",
        ),
        ({"messages": BOOKING, "reference": [{"name": "book", "args": "{a"}]}, "bad_reference"),
    ],
)
def test_what_it_cannot_check_is_an_error(case, kind):
    assert ToolCalls().vote(case).error.kind == kind


def test_a_reference_without_calls_passes_no_call_unchecked():
    assert ToolCalls().vote({"messages": with_calls(), "reference": []}).passed
    assert ToolCalls().vote({"messages": BOOKING, "reference": []}).status == "abstain"
    assert ToolCalls(forbidden="refund").vote({"messages": BOOKING}).passed
    assert not ToolCalls(forbidden="refund").vote({"messages": BOOKING, "reference": ["pay"]})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"expected": []}, "could never fail"),
        ({"expected": ["a"], "forbidden": ["a"]}, "both expected and forbidden"),
        ({"order": "strict"}, "any, in_order, exact"),
        ({"expected": [7]}, "not a tool call"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        ToolCalls(**options)


def test_every_option_is_a_setting_and_can_be_written_in_a_file(tmp_path):
    options = {"expected": ["a", book(n=1)], "order": "exact", "args": "exact", "forbidden": ["b"]}
    (tmp_path / "jury.json").write_text(json.dumps({"type": "tool_calls", **options}))
    assert (
        load(tmp_path / "jury.json").seats["tool_calls"].settings()
        == ToolCalls(**options).settings()
    )
    judges = [ToolCalls(), *(ToolCalls(**{key: value}) for key, value in options.items())]
    assert len({judge.fingerprint() for judge in judges}) == 5


REFUND = {"name": "refund", "args": {}, "id": "r"}
MCP = {"name": "refund", "id": "r", "server_label": "s"}
TAGGED = '<tool_call>{"name": "refund"}</tool_call>'


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        *(
            (
                {"output": AIMessage([MCP | block], response_metadata={"model_provider": name})},
                "fail",
            )
            for name, block in [
                ("openai", {"type": "mcp_call", "arguments": "{}"}),
                ("anthropic", {"type": "mcp_tool_use", "input": {}}),
            ]
        ),
        ({"messages": [user("a")], "output": AIMessage("", tool_calls=[REFUND])}, "fail"),
        ({"messages": [user("a")], "response": [*call("refund"), assistant("b")]}, "fail"),
        ({"messages": [{"role": "function_call", "content": json.dumps(REFUND)}]}, "fail"),
        (
            {"messages": [ChatMessage("", role="ai", additional_kwargs={"tool_calls": [REFUND]})]},
            "fail",
        ),
        ({"messages": [assistant("") | {"tool_call_chunks": [REFUND]}]}, "fail"),
        ({"messages": [call("book")[0] | {"function_call": REFUND}]}, "fail"),
        ({"messages": [user("a")], "output": call("refund")[0]}, "fail"),
        ({"messages": [user("a")], "answer": [{"type": "tool_use", **REFUND}]}, "fail"),
        ({"messages": [user("a")], "answer": {"choices": call("refund")[:1]}}, "error"),
        ({"messages": [user("a")], "output": TAGGED}, "error"),
        ({"messages": [call("refund")[1], *call("book")]}, "error"),
        ({"messages": [assistant(TAGGED)]}, "error"),
        ({"messages": [{"from": "gpt", "value": '<functioncall> {"name": "refund"}'}]}, "error"),
        ({"messages": [call("refund")[1], assistant("b")]}, "error"),
    ],
)
def test_no_way_of_writing_a_call_gets_past_a_ban(fields, status):
    assert ToolCalls(forbidden="refund").vote(fields).status == status


def test_a_call_that_is_given_twice_counts_once():
    block = {
        "type": "function_call",
        "id": "fc",
        "call_id": "r",
        "name": "refund",
        "arguments": "{}",
    }
    reply = AIMessage([block], tool_calls=[REFUND])
    for output in None, reply, [user("a"), reply]:
        case = Case(messages=[user("a"), reply], output=output)
        assert ToolCalls(["refund"], order="exact").vote(case).passed
