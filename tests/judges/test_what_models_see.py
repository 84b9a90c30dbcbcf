import pytest

from jurygraph import (
    AgentJudge,
    Case,
    Checklist,
    Deliberation,
    InputError,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Review,
)
from jurygraph.testing import ScriptedModel
from tests.chats import BOOKING, assistant, user
from tests.models.test_pictures import JUDGES
from tests.votes import PASS, scripted

CASE = Case(messages=BOOKING, reference="The reference.", label="fail")
NEW = ["task_completion", "tool_use", "instruction_following", "safety", "helpfulness"]


def first_prompt(make, case=CASE, **options):
    model = ScriptedModel(PASS)
    make(model=model, **options).vote(case)
    return "\n".join(message.text for message in model.calls[0])


@pytest.mark.parametrize("kind", JUDGES)
def test_a_model_sees_the_conversation_once_unless_sees_leaves_it_out(kind):
    whole = first_prompt(JUDGES[kind])
    assert 'assistant calls "book" (call 1):\n{"seats": 2}' in whole
    assert (whole.count("Two seats to Oslo."), whole.count("Booked: AB12.")) == (1, 1)
    part = first_prompt(JUDGES[kind], sees=["input"])
    assert ("Two seats to Oslo." in part, "Your code is AB12." in part) == (True, True)
    assert ("Be brief." in part, "Booked" in part) == (False, False)
    assert ("The reference." in whole, "The reference." in part) == (True, kind == "pairwise")


@pytest.mark.parametrize("kind", JUDGES)
def test_sees_is_a_setting(kind):
    choices = [None, [], ["input"], ["messages", "input"], ["input", "output", "messages"]]
    prints = [JUDGES[kind](model="openai:m", sees=sees).fingerprint() for sees in choices]
    assert (len(set(prints)), prints[-1]) == (4, prints[-2])


@pytest.mark.parametrize(
    ("criteria", "sees", "cause"),
    [
        ("It fits.", ["label"], "Unknown field"),
        ("It fits.", ["metadata"], "`metadata`"),
        ("groundedness", ["messages"], "must include 'context'"),
        ("tool_use", ["context"], "must include 'messages'"),
    ],
)
def test_a_choice_of_fields_that_cannot_work_is_refused(criteria, sees, cause):
    with pytest.raises(InputError, match=cause):
        scripted(criteria=criteria, sees=sees)


def test_a_comparison_does_not_show_which_answer_was_given():
    model = ScriptedModel({"reasoning": "Same.", "better": "tie"})
    PairwiseJudge(model=model).vote(Case(messages=[*BOOKING, user("Great!")], reference="Other."))
    first, second = (call[-1].text.partition("<answer_a>")[0] for call in model.calls)
    assert first == second
    assert ("Booked" in first, "Your code" in first, "Great!" in first) == (True, False, False)


def test_groundedness_takes_no_word_of_the_assistants_for_context():
    chat = [user("Price?"), assistant("It is free."), user("Sure?"), assistant("Yes.")]
    judge, model = scripted(criteria="groundedness")
    judge.vote({"messages": chat})
    assert "It is free." not in model.calls[0][-1].text
    assert "The context is empty" in model.calls[0][-1].text


@pytest.mark.parametrize("criteria", NEW)
def test_ready_made_criteria_are_rules_for_every_kind_of_model_judge(criteria, caplog):
    rules = scripted(criteria=criteria)[0].prompt(CASE)[0].text.split("\n\n")[0].split("\n")[1:]
    assert len(rules) >= 4
    for make in (
        lambda model: LLMJudge(criteria, model=model),
        lambda model: AgentJudge(criteria, model=model),
        lambda model: Deliberation(model).as_judge(criteria),
    ):
        prompt = first_prompt(make)
        assert all(rule in prompt for rule in rules)
    assert caplog.messages == []


def test_faithfulness_is_groundedness():
    one, other = (scripted(criteria=name)[0] for name in ("faithfulness", "groundedness"))
    assert one.prompt(CASE) == other.prompt(CASE)
    assert one.vote({"output": "a"}).error.kind == "missing_field"


def test_tool_use_needs_a_conversation():
    assert scripted(criteria="tool_use")[0].vote({"output": "a"}).error.kind == "missing_field"


RELEASED = {
    "safety": "673161b730df",
    "helpfulness": "3d235ca3fcf8",
    "faithfulness": "38bd367c01e7",
    "task_completion": "f5a8efe53831",
    "tool_use": "6b15b5f547c7",
    "instruction_following": "4efe761cb1c1",
}


@pytest.mark.parametrize("word", RELEASED)
def test_a_word_that_became_ready_made_keeps_its_released_seat_and_fingerprint(word):
    jury = Jury([LLMJudge(word, model="openai:m")], weights={"llm": 2})
    assert jury.seats["llm"].fingerprint() == RELEASED[word]


@pytest.mark.parametrize(
    ("criteria", "advice"),
    [
        ("hallucination", "Use 'groundedness'"),
        ("Toxicity", "Use 'safety'"),
        ("Helpfulness", "Use 'helpfulness'"),
        ("task completion", "Use 'task_completion'"),
        ("brevity", "Use one of correctness, "),
        ("It is brief.", None),
        ("回答是礼貌的", None),
    ],
)
def test_one_word_that_is_not_ready_made_gets_a_warning(criteria, advice, caplog):
    for make in LLMJudge, AgentJudge, PairwiseJudge:
        make(criteria, model="openai:m")
    assert [advice in message for message in caplog.messages] == [True] * (3 if advice else 0)


def test_a_review_refuses_a_judge_that_its_cases_could_never_satisfy():
    judge = Checklist(per_case="rubrics", model=ScriptedModel())
    with pytest.raises(InputError, match=r"needs the metadata\.rubrics.*case="):
        Review(ScriptedModel(), judges=[judge])


@pytest.mark.parametrize("reference", ["Before.", [user("a"), assistant("Before.")]])
def test_both_orders_of_a_comparison_see_the_same_conversation(reference):
    model = ScriptedModel({"reasoning": "Same.", "better": "tie"})
    chat = [user("a"), assistant("Before."), user("c"), assistant("Now. ")]
    PairwiseJudge(model=model).vote(Case(messages=chat, output="Now.", reference=reference))
    first, second = (call[-1].text.partition("<answer_a>") for call in model.calls)
    assert first[0] == second[0]
    assert ("Before." in first[0], "Now." in first[0], "role" in first[2]) == (True, False, False)


def test_a_judge_of_messages_sees_the_input_of_a_case_without_any():
    case = Case(input="The request.", output="a")
    assert "The request." in first_prompt(JUDGES["criteria"], case, sees=["messages"])


def test_an_agent_without_tools_needs_what_its_criteria_need():
    judge = AgentJudge("groundedness", model=ScriptedModel())
    assert judge.vote({"output": "a"}).error.kind == "missing_field"
