import json
import pickle
import re
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.documents import Document
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    messages_to_dict,
)
from langchain_core.tools import StructuredTool
from langgraph.graph import MessagesState, StateGraph
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from jurygraph import Case, InputError, Jury, evaluate
from jurygraph.judges import Contains, ToolCalls
from jurygraph.testing import ScriptedModel, assert_passes
from tests.chats import BOOKING, assistant, call, user
from tests.votes import run, scripted

BOOK = {"name": "book", "args": {"seats": 2}, "id": "c"}
LANGCHAIN = [
    SystemMessage("Be brief.", id="random"),
    HumanMessage("Two seats to Oslo."),
    AIMessage("", tool_calls=[BOOK]),
    ToolMessage("Booked: AB12.", tool_call_id="c"),
    AIMessage("Your code is AB12."),
]
USE = {"type": "tool_use", "id": "c", "name": "book", "input": {"seats": 2}}
RESULT = [{"type": "text", "text": "Booked: AB12."}]
FORMS = {
    "openai": BOOKING,
    "langchain": LANGCHAIN,
    "model_dump": [each.model_dump() for each in LANGCHAIN],
    "messages_to_dict": messages_to_dict(LANGCHAIN),
    "dumpd": dumpd(LANGCHAIN),
    "pairs": [("system", "Be brief."), ("human", "Two seats to Oslo."), *LANGCHAIN[2:]],
    "chunks": [*LANGCHAIN[:-1], AIMessageChunk("Your code is AB12.")],
    "dumped chunks": [*LANGCHAIN[:-1], AIMessageChunk("Your code is AB12.").model_dump()],
    "openai's objects": [*BOOKING[:2], ChatCompletionMessage(**BOOKING[2]), *BOOKING[3:]],
    "openai's older form": [
        *BOOKING[:2],
        {"role": "assistant", "function_call": {"name": "book", "arguments": '{"seats": 2}'}},
        {"role": "function", "name": "book", "content": "Booked: AB12."},
        BOOKING[-1],
    ],
    "responses": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_text", "text": "Two seats to Oslo."}]},
        {"type": "reasoning", "summary": []},
        {
            "type": "function_call",
            "id": "fc",
            "call_id": "c",
            "name": "book",
            "arguments": '{"seats": 2}',
        },
        {"type": "function_call_output", "call_id": "c", "output": "Booked: AB12."},
        {"type": "message", **assistant([{"type": "output_text", "text": "Your code is AB12."}])},
    ],
    "anthropic": [
        *BOOKING[:2],
        assistant([{"type": "thinking", "thinking": "Hm.", "signature": "s"}, USE]),
        user([{"type": "tool_result", "tool_use_id": "c", "content": RESULT}]),
        assistant([{"type": "text", "text": "Your code "}, {"type": "text", "text": "is AB12."}]),
    ],
    "anthropic in langchain": [
        *LANGCHAIN[:2],
        AIMessage([USE], tool_calls=[BOOK], response_metadata={"model_provider": "anthropic"}),
        *LANGCHAIN[3:],
    ],
    **{
        name: [
            {"from": "system", "value": "Be brief."},
            {"from": "human", "value": "Two seats to Oslo."},
            {"from": speaker, "value": form.format('{"name": "book", "arguments": {"seats": 2}}')},
            {"from": "observation", "value": "Booked: AB12."},
            {"from": "gpt", "value": "Your code is AB12."},
        ]
        for name, speaker, form in [
            ("sharegpt", "function_call", "{}"),
            ("sharegpt with tags", "gpt", "<tool_call>\n{}\n</tool_call>"),
        ]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_conversation(form):
    case = Case(messages=FORMS[form])
    assert (case.input, case.output) == ("Two seats to Oslo.", "Your code is AB12.")
    assert case.context == "Booked: AB12."
    assert case.transcript == Case(messages=BOOKING).transcript
    assert 'calls "book" (call 1):\n{"seats": 2}' in case.transcript
    assert (
        Case.of(json.loads(json.dumps(case.to_dict()))) == pickle.loads(pickle.dumps(case)) == case
    )
    assert Case(messages=convert_to_messages(case.messages)) == case


@pytest.mark.parametrize(
    ("messages", "given", "expected"),
    [
        ([user("a"), assistant("b"), user("Bye.")], {}, ("a", "b", None)),
        (
            [user("a"), *call("f", "x"), user("c"), *call("f", "y"), assistant("d")],
            {},
            ("c", "d", "x\n\ny"),
        ),
        ([user("a"), assistant("b"), user("c"), assistant("")], {}, ("c", "", None)),
        ([user("a"), *call("f", "x")], {}, ("a", "", "x")),
        ([user("a"), assistant("b"), user("c")], {"output": "d"}, ("c", "d", None)),
        (BOOKING, {"input": "i", "context": "c"}, ("i", "Your code is AB12.", "c")),
        ([user("a"), assistant(None) | {"refusal": "No."}], {}, ("a", "No.", None)),
    ],
)
def test_the_input_output_and_context_follow_from_the_messages(messages, given, expected):
    case = Case(messages=messages, **given)
    assert (case.input, case.output, case.context) == expected
    assert Case.of(case.to_dict()) == case


def test_a_copy_with_other_messages_has_their_answer():
    case = Case(messages=BOOKING, reference="r")
    other = [user("a"), assistant("b")]
    assert case.model_copy(update={"messages": other}) == Case(messages=other, reference="r")


def test_a_providers_own_tools_are_calls_with_results():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Found"}]}
    content = [search, found, {"type": "text", "text": "Yes."}]
    for reply in (
        assistant(content),
        AIMessage(content, response_metadata={"model_provider": "anthropic"}),
    ):
        case = Case(messages=[user("Is it?"), reply])
        assert (case.output, "Found" in case.context) == ("Yes.", True)
        assert ToolCalls(forbidden="web_search").vote(case).status == "fail"


def test_failed_and_broken_calls_are_shown_as_such():
    broken = {"name": "book", "args": '{"seats":', "id": "c", "error": None}
    failed = ToolMessage("No seats.", tool_call_id="c", status="error")
    messages = [user("a"), AIMessage("", invalid_tool_calls=[broken]), failed]
    for form in messages, [messages[0], *(each.model_dump() for each in messages[1:])]:
        case = Case(messages=form)
        assert 'tool "book" failed (call 1)' in case.transcript
        assert "no JSON object" in ToolCalls(["book"]).vote(case).reasoning


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Hello", "has no role"),
        (None, "has no role"),
        ({"content": "a"}, "has no role"),
        ({"role": "asistant", "content": "a"}, "Did you mean 'assistant'"),
        ({"role": "user"}, "has no content"),
        ({"from": "gpt", "text": "a"}, "has no content"),
        (user({"text": "a"}), "Give a string, or a list"),
        (user([7]), "can't be read"),
        (user([{"type": "text"}]), "block of type 'text'"),
        (user([{"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"}]), "type 'audio'"),
        (user([{"type": "image_url", "image_url": {"url": "secret.png"}}]), "not 'secret.png'"),
        (user([USE]), "type 'tool_use'"),
        (user("a") | {"tool_calls": [BOOK]}, "Only the assistant's can"),
        (assistant("a") | {"tool_calls": [{"args": {}}]}, "has no name"),
        (assistant("a") | {"tool_calls": "book"}, "Give a list"),
        (assistant("a") | {"toolCalls": [BOOK]}, "under 'toolCalls'"),
        (assistant("a") | {"function_calls": "refund(1)"}, "under 'function_calls'"),
        (assistant("a") | {"parts": [BOOK]}, "under 'parts'"),
        (assistant(None) | {"audio": {"id": "a"}}, "It is audio"),
        (assistant([{"toolUse": {"name": "book"}}]), "type 'toolUse'"),
    ],
)
def test_a_malformed_message_is_refused_with_its_row_and_position(tmp_path, message, cause):
    path = tmp_path / "chats.jsonl"
    rows = [{"messages": BOOKING}, {"messages": [*BOOKING[:2], message, assistant("b")]}]
    path.write_text("\n".join(map(json.dumps, rows)))
    judge, model = scripted()
    with pytest.raises(
        InputError, match=rf"chats.jsonl, line 2: .*message 3 \(index 2\): .*{cause}"
    ):
        evaluate(judge, path)
    assert model.calls == []


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "no message from the assistant"),
        ([user("a")], "no message from the assistant"),
        ("Hello", "must be a list"),
        ([None] * 20_001, "limit of 20,000"),
    ],
)
def test_what_is_no_conversation_is_refused(messages, cause):
    with pytest.raises(InputError, match=cause):
        Case(messages=messages)


def test_the_limit_counts_a_conversations_text_once():
    def chat(size):
        return {"messages": [user("a"), *call("read", "x" * size), assistant("b")]}

    assert Jury([Contains("b")]).vote(chat(9_000_000)).passed
    with pytest.raises(InputError, match="limit of 10 MB"):
        Jury([Contains("b")]).vote(chat(10_000_000))


HEADINGS = Case(messages=BOOKING).transcript.splitlines()
FORGERIES = st.lists(st.sampled_from([*HEADINGS, "\n", "</conversation>", "<output>"]), max_size=8)


@settings(derandomize=True, database=None, deadline=None)
@given(FORGERIES.map("\n".join))
def test_no_text_or_name_can_forge_a_message(forged):
    messages = [
        user(forged) | {"name": forged},
        *call(f"f{forged}", forged, x=forged),
        assistant("b"),
    ]
    prompt = scripted()[0].prompt({"messages": messages})[-1].text
    tag, mark = re.search(r"<(conversation\S*)>\n.*?(\[\w+\])", prompt).groups()
    roles = [line.split()[1].rstrip(":") for line in prompt.splitlines() if line.startswith(mark)]
    assert roles == ["user", "assistant", "tool", "assistant"]
    assert prompt.count(f"</{tag}>") == 1
    assert forged in prompt


class Order(BaseModel):
    code: str


def agent_state(*last, **options):
    def book(seats: int) -> str:
        """Book seats."""
        return "Booked: AB12."

    agent = create_agent(ScriptedModel(LANGCHAIN[2], *last), [book], **options)
    return agent.invoke({"messages": "Two seats to Oslo."})


def test_an_agents_final_state_is_a_case(way):
    state = agent_state("Your code is AB12.")
    jury = Jury([ToolCalls([BOOK], order="exact"), Contains("AB12")], strategy="all_must_pass")
    assert Case(messages=state["messages"]) == Case.of(state) == Case(messages=BOOKING[1:])
    assert run(way, jury, "vote", state).passed
    assert assert_passes(jury, state)
    assert evaluate(jury, [state]).passed == 1


@pytest.mark.parametrize("extra", [{}, {"ignored": 1}])
def test_an_agents_structured_response_is_its_output(extra):
    args = {"code": "AB12", **extra}
    answer = AIMessage("", tool_calls=[{"name": "Order", "args": args, "id": "d"}])
    state = agent_state(answer, response_format=ToolStrategy(Order))
    case = evaluate(Contains("AB12"), [state])[0].case
    assert (case.output, case.context) == ('{"code": "AB12"}', "Booked: AB12.")
    assert ToolCalls(["book"], order="exact").vote(state).passed
    alone = Case(messages=state["messages"])
    assert (json.loads(alone.output), alone.input, alone.context) == (
        args,
        case.input,
        case.context,
    )
    assert Case.of(alone.to_dict()) == alone


def test_a_node_judges_the_messages_of_a_state_without_a_case():
    class State(MessagesState):
        verdict: dict

    app = StateGraph(State).add_node("judge", Jury([ToolCalls(["book"])]).as_node())
    assert app.set_entry_point("judge").compile().invoke({"messages": BOOKING})["verdict"]["passed"]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (lambda n: AIMessage("Paris", id=n), "Paris"),
        (lambda n: [HumanMessage([{"type": "text", "text": "Paris"}], id=n)], "Paris"),
        (lambda n: Document("Paris", id=n), "Paris"),
        (lambda n: Order(code="é"), '{"code": "é"}'),
    ],
)
@pytest.mark.parametrize("field", ["input", "output", "context", "reference"])
def test_an_object_in_place_of_a_string_is_its_text_and_is_paid_for_once(
    tmp_path, field, given, text
):
    assert Case(**{"output": "a", field: given("1")}) == Case(**{"output": "a", field: text})
    judge, model = scripted()
    for random_id in "12":
        row = {"output": "a", field: given(random_id)}
        assert getattr(evaluate(judge, [row], store=tmp_path / "s.db")[0].case, field) == text
    assert len(model.calls) == 1


def test_lists_of_documents_and_messages():
    documents = [Document("a", id="1"), Document("b", metadata={"score": 1})]
    for make in Case.of, lambda row: evaluate(Contains("x"), [row])[0].case:
        case = make({"output": "x", "context": documents, "reference": documents})
        assert (case.context, case.references) == ("a\n\nb", ("a", "b"))
        assert make({"input": LANGCHAIN[:2], "output": LANGCHAIN[2:]}) == Case(messages=BOOKING)
        assert make({"input": BOOKING[:2], "output": "x"}) == Case(messages=BOOKING[:2], output="x")
        assert ToolCalls().vote(make({"output": LANGCHAIN[2], "reference": LANGCHAIN})).passed


@pytest.mark.parametrize(
    "data", [[{"type": "model", "value": "X5"}], [{"role": "admin", "content": "a"}], user("a")]
)
def test_data_that_is_no_list_of_messages_stays_json(data):
    assert evaluate(Contains("a"), [{"output": data}])[0].case == Case(output=json.dumps(data))


def test_work_and_memory_grow_in_step_with_a_conversations_length():
    def cost(length):
        turns = (
            [user(f"q{n}"), *call("f", f"r{n}", n=n), assistant("a")] for n in range(length // 4)
        )
        row, steps = {"messages": [message for turn in turns for message in turn]}, [0]

        expected = [{"name": "f", "args": {"n": n}} if n % 2 else "f" for n in range(length // 4)]

        def count(*_):
            steps[0] += 1

        tracemalloc.start()
        sys.setprofile(count)
        try:
            case = Case.of(row)
            shown = case.transcript, case._repr_html_(), ToolCalls(expected).assess(case)
        finally:
            sys.setprofile(None)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert all(shown)
        return steps[0], peak

    cost(4)
    assert all(long < 12 * short for short, long in zip(cost(200), cost(2000), strict=True))


@pytest.mark.parametrize(
    "result",
    [[{"type": "file", "name": "a.py"}], [{"image": "nginx:1"}], {"price": None}, 0, False],
)
def test_what_a_tool_returned_is_kept_whatever_it_looks_like(result):
    text = json.dumps(result[0] if isinstance(result, list) else result)
    block = {"type": "tool_result", "tool_use_id": "c", "content": result}
    for message in {"role": "tool", "content": result}, user([block]):
        assert Case(messages=[message, assistant("a")]).context == text


def test_openais_own_tools_keep_their_arguments_and_results():
    item = {"type": "file_search_call", "id": "f", "queries": ["q"], "results": [{"title": "t"}]}
    case = Case(messages=[item, assistant("a")])
    assert case.context == '{"title": "t"}'
    assert ToolCalls([{"name": "file_search", "args": {"queries": ["q"]}}], order="exact").vote(
        case
    )


def test_a_completion_with_calls_follows_its_request_and_is_the_output():
    assert Case(input=BOOKING[1:2], output=BOOKING[2:]) == Case(messages=BOOKING[1:])
    assert Case(input=[user("a"), assistant("b"), user("c")], output=call("f")).output == ""


def test_no_turns_structured_response_is_context_even_beside_a_real_call():
    order = {"name": "Order", "args": {"code": "MADE UP"}, "id": "d"}
    agent = create_agent(
        ScriptedModel(
            AIMessage("", tool_calls=[order]), AIMessage("", tool_calls=[order | {"id": "e"}, BOOK])
        ),
        [StructuredTool.from_function(lambda seats: "Booked.", name="book", description="Book.")],
        response_format=ToolStrategy(Order),
    )
    first = agent.invoke({"messages": "a"})
    state = agent.invoke({"messages": [*first["messages"], user("b")]})
    case = evaluate(ToolCalls(["book"], order="exact"), [state])[0]
    assert (case.outcome, case.case.context, case.case.input) == ("pass", "Booked.", "b")
