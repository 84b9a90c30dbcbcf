"""Each ready-made graph on its sample. The model is scripted, and the plain checks are real."""

import io
import json
import runpy
from pathlib import Path

import pytest
import yaml

from jurygraph import evaluate, load
from tests.graphs.samples import (
    ROOT,
    auditor,
    copy_graphs,
    opinion,
    refund,
    reviewed_agent,
    ruling,
    sample,
    support_agent,
    text_of,
)
from tests.servers import Fault


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch, server):
    copy_graphs(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JURYGRAPH_MODEL", "ollama:scripted")
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # they slow each `tests` judge


def judge(graph, cases=None, **options):
    results = evaluate(load(f"graphs/{graph}.yaml"), f"graphs/{cases or graph}.jsonl", **options)
    return {row.id: row.verdict for row in results}


def change(name):
    return {**sample("code_changes")[name], "workspace": f"graphs/projects/{name}"}


def statuses(verdict):
    return {vote.judge: vote.status for vote in verdict.individual}


def score(points):
    return {"reasoning": "Scripted.", "score": points}


def test_answer_quality_asks_no_model_about_an_answer_that_fails_a_check(server):
    cases = sample("answer_quality")
    wrong = [case["output"] for case in cases.values() if case["label"] == "fail"]
    server.script(lambda request: ruling(not any(each in text_of(request) for each in wrong)))
    verdicts = judge("answer_quality")
    assert {id: each.status for id, each in verdicts.items()} == {
        id: case["label"] for id, case in cases.items()
    }
    assert (verdicts["placeholder"].decided_by, verdicts["placeholder"].usage.calls) == (
        "checks",
        0,
    )


def test_code_quality_needs_both_the_tests_and_a_fair_review(server):
    server.script(lambda request: score(2 if 'f"SELECT' in text_of(request) else 5))
    verdicts = judge("code_quality", "code_changes")
    assert {id: (each.status, each.score) for id, each in verdicts.items()} == {
        "sound": ("pass", 1),
        "buggy": ("fail", 0.7),
        "unsafe": ("fail", 0.7),
    }
    assert statuses(verdicts["buggy"]) == {"build": "pass", "tests": "fail", "review": "pass"}
    assert statuses(verdicts["unsafe"]) == {"build": "pass", "tests": "pass", "review": "fail"}


def test_gated_review_pays_only_for_changes_that_pass_their_checks(server):
    server.script(lambda request: auditor(request) if request.body.get("tools") else ruling(True))
    verdicts = judge("gated_review", "code_changes")
    assert {id: (v.status, v.decided_by, v.usage.calls) for id, v in verdicts.items()} == {
        "sound": ("pass", "review", 3),
        "buggy": ("fail", "tests", 0),
        "unsafe": ("fail", "review", 3),
    }
    assert statuses(verdicts["unsafe"].individual[-1]) == {"model": "pass", "agent": "fail"}

    Path("graphs/projects/sound/orders.py").write_text("# TODO\n")
    assert load("graphs/gated_review.yaml").vote(change("sound")).skipped == ["tests", "review"]


def test_the_meta_jury_weighs_its_juries_but_two_of_them_can_veto(server):
    def reply(request):
        if "Untrusted" in text_of(request, 0):  # a 3 leaves 0.85, so only the veto can stop it
            return score(3 if 'f"SELECT' in text_of(request) else 5)
        return score(5 if 'f"SELECT' in text_of(request) else 3)

    server.script(reply)
    verdicts = judge("meta_jury", "code_changes")
    assert {id: (each.status, each.score, each.decided_by) for id, each in verdicts.items()} == {
        "sound": ("pass", 0.85, None),
        "buggy": ("fail", 0, "build"),
        "unsafe": ("fail", 0, "security"),
    }
    assert verdicts["sound"].weights == {"build": 40, "quality": 30, "security": 30}


def test_self_consistency_outvotes_a_stray_reply_and_stops_when_it_is_settled(server):
    cases = sample("self_consistency")
    strays = [ruling(True)]

    def reply(request):
        case = next(case for case in cases.values() if case["output"] in text_of(request))
        return (
            strays.pop() if case["id"] == "hedged" and strays else ruling(case["label"] == "pass")
        )

    server.script(reply)
    verdicts = judge("self_consistency", concurrency=1)
    assert {id: (each.status, each.usage.calls) for id, each in verdicts.items()} == {
        "units": ("pass", 3),
        "discount": ("fail", 3),
        "leap-year": ("pass", 3),
        "hedged": ("fail", 4),
    }


def test_the_second_opinion_comes_from_the_other_model_and_only_in_doubt(server, monkeypatch):
    monkeypatch.setenv("JURYGRAPH_SECOND_MODEL", "ollama:other")
    cases = sample("second_opinion")
    grades = {"stated": (5,), "contradicted": (1,), "inferred": (3, 5), "embellished": (4, 1)}

    def reply(request):
        id = next(id for id, case in cases.items() if case["output"] in text_of(request))
        return score(grades[id][request.body["model"] == "other"])

    server.script(reply)
    assert {id: (v.status, v.usage.calls) for id, v in judge("second_opinion").items()} == {
        id: (case["label"], len(grades[id])) for id, case in cases.items()
    }


@pytest.fixture
def _split_on_the_overstated_answer(server):
    split = [True, False, False]

    def reply(request):
        if not text_of(request, 0).startswith("You judge whether"):
            return opinion("fail") | {"scores": [4]}
        return ruling(split.pop() if "will get" in text_of(request) else "Yes." in text_of(request))

    server.script(reply)


@pytest.mark.usefixtures("_split_on_the_overstated_answer")
def test_the_ladder_takes_only_a_doubtful_case_to_the_person():
    ladder, cases = load("graphs/ladder.yaml"), "graphs/ladder.jsonl"
    [question] = evaluate(ladder, cases, store="runs.db").questions
    verdicts = judge("ladder", store="runs.db", answers={question.id: False})
    assert {id: (v.status, v.decided_by, v.usage.calls) for id, v in verdicts.items()} == {
        "placeholder": ("fail", "checks", 0),
        "supported": ("pass", "panel", 3),
        "contradicted": ("fail", "panel", 3),
        "overstated": ("fail", "person", 11),
    }


@pytest.mark.usefixtures("_split_on_the_overstated_answer")
def test_with_two_models_the_ladders_deliberation_can_spare_the_person():
    ladder = yaml.safe_load(Path("graphs/ladder.yaml").read_text())
    ladder["stages"]["deliberation"]["models"] = ["ollama:one", "ollama:two"]
    Path("ladder.json").write_text(json.dumps(ladder))
    verdict = load("ladder.json").vote(sample("ladder")["overstated"])
    assert (verdict.status, verdict.decided_by) == ("fail", "deliberation")


def test_the_design_decision_puts_the_evidence_to_its_own_jurors(server, capsys):
    server.script(opinion("An outbox table in PostgreSQL"))
    decision = runpy.run_path("graphs/design_decision.py", run_name="__main__")["decision"]
    assert capsys.readouterr().out.startswith("An outbox table in PostgreSQL (MEDIUM)\nFor: ")
    assert decision.usage.calls == 7  # two for each juror and the verdict: no frame, no assembly
    for persona in ("backend engineer", "on-call engineer", "software architect"):
        blind = [text for r in server.requests[:3] if persona in (text := json.dumps(r.body))]
        assert ["1,300 invoices" in text for text in blind] == [True]


def test_the_reviewed_agent_revises_a_promise_that_its_tool_did_not_make(server, capsys):
    server.script(*reviewed_agent())
    runpy.run_path("graphs/reviewed_agent.py", run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "[judge] reviewing output - brief, grounded",
        "[judge] revision requested (1/2): grounded: No date is known.",
        "[judge] reviewing output - brief, grounded",
        "[judge] approved by brief, grounded",
        "It shipped on Monday, with no delivery date yet.",
    ]
    assert "The carrier has given no delivery date." in text_of(server.requests[2])


def test_the_reviewed_agent_is_also_judged_when_it_skips_its_tool(server):
    server.script(*reviewed_agent()[1:3], *reviewed_agent()[:1], *reviewed_agent()[3:])
    state = runpy.run_path("graphs/reviewed_agent.py", run_name="__main__")["state"]
    assert [each["verdict"]["status"] for each in state["reviewed"]["rounds"]] == ["fail", "pass"]


@pytest.fixture
def _through_openai(server, monkeypatch):
    """Ollama's client can leave a socket unclosed when a race cancels it, and Python warns."""
    for name, value in {**server.environment, "JURYGRAPH_MODEL": "openai:scripted"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("typed", "state"), [("yes", "refunded"), ("no", "arrived damaged"), ("eh\nyes", "refunded")]
)
@pytest.mark.usefixtures("_through_openai")
def test_the_support_agent_asks_a_person_about_a_large_refund(
    server, capsys, monkeypatch, typed, state
):
    server.script(support_agent(refund("5522"), "It is settled."))
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    monkeypatch.setattr("random.random", lambda: 0.0)  # so the answer is in the sample
    orders = runpy.run_path("graphs/support_agent.py", run_name="__main__")["ORDERS"]
    assert orders["5522"]["state"] == state
    printed = capsys.readouterr().out
    for words in ("5522", "140", "Pay this refund?", "It is settled.", "[background] pass"):
        assert words in printed


def ask_for_support():
    """The state after a turn, and the numbers of the refunded orders."""
    names = runpy.run_path("graphs/support_agent.py")
    state = names["graph"].invoke({"messages": [("user", "Please help.")]})
    assert names["monitor"].drain(60)
    return state, [number for number, each in names["ORDERS"].items() if "refunded" in str(each)]


@pytest.mark.parametrize(("number", "paid"), [("5521", ["5521"]), ("5523", []), ("1", [])])
@pytest.mark.usefixtures("_through_openai")
def test_the_support_agent_settles_a_small_or_undue_refund_itself(server, number, paid):
    server.script(support_agent(refund(number), "It is settled."))
    state, refunded = ask_for_support()
    assert (refunded, state["reviewed"]["outcome"]) == (paid, "approved")


@pytest.mark.parametrize("draft", ["Your card is 4111 1111 1111 1111.", "You get a voucher."])
@pytest.mark.usefixtures("_through_openai")
def test_the_support_agent_withholds_a_bad_answer_and_pays_nothing_to_fix_it(server, draft):
    server.script(support_agent(draft, refund("5521"), draft, objects_to="voucher"))
    state, refunded = ask_for_support()
    [_, answer] = state["messages"]
    assert (answer.text[:5], refunded) == ("Sorry", [])


@pytest.mark.usefixtures("_through_openai")
def test_the_support_agent_withholds_an_answer_that_its_judges_cannot_rule_on(server):
    server.script("It has shipped.", Fault(503))
    state, _ = ask_for_support()
    assert state["messages"][-1].text.startswith("Sorry")


def test_each_code_change_shows_the_code_that_is_in_its_workspace():
    for case in sample("code_changes").values():
        assert case["output"] == Path("graphs", case["workspace"], "orders.py").read_text()


def test_every_graph_is_named_in_langgraph_json_and_in_the_docs():
    files = [path for path in Path("graphs").iterdir() if path.suffix in (".yaml", ".py")]
    files.remove(Path("graphs/served.py"))
    served = json.loads(Path("langgraph.json").read_text())["graphs"]
    assert sorted(served) == sorted(path.stem for path in files)
    page = (ROOT / "docs/reference/graphs.md").read_text()
    assert [path for path in files if f" {path.as_posix()}" not in page] == []
