import json
from pathlib import Path

import pytest

from tests.servers import DROP, HANG, KEY, PROVIDERS, Fault, Reply

PASS = {"reasoning": "Fine.", "verdict": "pass"}
CALL = Reply(tools={"judge_verdict": {"feedback": "Fine.", "approved": True}})
PRICE = {"input": 1, "output": 5}
UNTRIED = "untested untested untested"


def able(request):
    return CALL if "judge_verdict" in json.dumps(request.body) else PASS


def in_text_only(request):
    """As a model that never sees the schema: it knows the fields only from the prompt."""
    return able(request) if "verdict" in json.dumps(request.body["messages"]) else "Yes, it is."


def llm(model):
    return {"type": "llm", "criteria": "Right.", "model": model}


def agent(model):
    return llm(model) | {"type": "agent"}


@pytest.fixture
def check(cli, server):
    """Gives the exit code, each model's four statuses, and all that a person would read."""

    def run(judges, *options):
        Path("jury.json").write_text(json.dumps({"type": "jury", "judges": judges}))
        code, out, err = cli("check", "jury.json", *options)
        lines = [line for line in out.splitlines() if line.startswith("  ") and line[2].isalpha()]
        statuses = [line[21:].split()[0] for line in lines]
        found = [" ".join(statuses[at : at + 4]) for at in range(0, len(statuses), 4)]
        return code, found, out + err

    server.script(able)
    return run


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_working_model_passes_in_two_calls_and_leaves_no_store(check, server, provider):
    code, found, shown = check([llm(server.options(provider, price=PRICE))])
    assert (code, found, len(server.requests)) == (0, ["ok ok ok ok"], 2)
    assert "This check took 2 model calls, 240 tokens, cost $0.0004." in shown
    assert [path.name for path in Path().iterdir()] == ["jury.json"]


def test_each_distinct_model_is_tried_once_wherever_it_sits(cli, check, server):
    first, second, third = (server.options("openai", name) for name in ("gpt-5", "b", "c"))
    inner = {"type": "cascade", "stages": {"agent": agent(second), "again": llm(first)}}
    judges = {"top": llm([first, third]), "inner": inner, "key": llm(first | {"api_key": "other"})}
    check(judges)
    code, out, _ = cli("check", "jury.json", "--json")
    printed = json.loads(out)
    assert [(each["model"], each["seats"]) for each in printed["models"]] == [
        ("openai:gpt-5", ["top", "inner/again"]),
        ("openai:c", ["top"]),
        ("openai:b", ["inner/agent"]),
        ("openai:gpt-5", ["key"]),
    ]
    prices = [each["checks"]["price"] for each in printed["models"]]
    assert [each["status"] for each in prices] == ["ok", "warning", "warning", "ok"]
    assert "price: {input:" in prices[1]["detail"]
    assert (code, printed["usage"]["calls"], len(server.requests)) == (0, 8, 16)


def test_a_jury_in_python_is_checked_with_its_objects_fallbacks_and_default(
    cli, server, monkeypatch
):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.script(able)
    Path("checked_jury.py").write_text(
        "from langchain.chat_models import init_chat_model as chat\n"
        "from jurygraph import Deliberation, Jury, LLMJudge\n"
        "both = chat('openai:a').with_fallbacks([chat('ollama:b')])\n"
        "panel = Deliberation('openai:c').as_judge('Right.')\n"
        "jury = Jury({'x': LLMJudge('Right.', model=both), 'y': panel, 'z': LLMJudge('Right.')})\n"
    )
    code, _, _ = cli("check", "checked_jury.py:jury", "--model", "ollama:d")
    assert (code, sorted(each.body["model"] for each in server.requests)) == (0, [*"aabbccdd"])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_refused_key_fails_and_the_other_models_are_still_tried(check, server, provider):
    refusal = Fault(403, f"The key {KEY} is invalid.\x1b[2J [red]")
    server.script(lambda request: able(request) if "good" in str(request.body) else refusal)
    code, found, shown = check(
        {"a": llm(server.options(provider)), "b": llm(server.options("ollama", "good"))}
    )
    assert (code, found) == (2, [f"failed {UNTRIED}", "ok ok ok warning"])
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert KEY not in shown or provider == "ollama"  # which was given no key


def test_a_missing_key_names_its_variable(check, server):
    code, found, shown = check([llm({"model": "openai:a", "base_url": server.url})])
    assert (code, found, server.requests) == (2, [f"failed {UNTRIED}"], [])
    assert "OPENAI_API_KEY" in shown


@pytest.mark.parametrize(
    "fault",
    [DROP, Fault(503), Fault(429, headers={"Retry-After": 3600}), Fault(429)],
    ids=["dropped", "down", "throttled for long", "throttled"],
)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_model_that_is_down_is_tried_once_and_stays_untested(check, server, provider, fault):
    server.script(fault)
    code, found, _ = check([llm(server.options(provider))])
    assert (code, found, len(server.requests)) == (3, [f"untested {UNTRIED}"], 1)


def test_a_silent_server_is_given_up_on_whatever_the_judges_timeout(check, server):
    server.script(HANG)
    judge = llm(server.options("openai")) | {"timeout": 900}
    code, found, shown = check([judge], "--timeout", "0.2")
    assert (code, found) == (3, [f"untested {UNTRIED}"])
    assert "raise --timeout" in shown


def test_a_refused_option_fails_with_the_providers_words(check, server):
    server.script(Fault(400, "temperature is not supported."))
    code, found, shown = check([llm(server.options("openai", temperature=0))])
    assert (code, found) == (2, [f"failed {UNTRIED}"])
    assert "temperature is not supported" in shown


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (in_text_only, "ignored the schema"),
        (
            lambda asked: CALL if "tools" in asked.body else {"verdict": "PASS"},
            "ignored the schema",
        ),
        (lambda asked: Fault(400) if asked.has_schema else in_text_only(asked), "takes no schema"),
        (lambda asked: Fault(400) if asked.has_schema else able(asked), "takes no schema"),
    ],
)
def test_a_ruling_in_text_is_not_structured_output(check, server, reply, cause):
    server.script(reply)
    code, found, shown = check([llm(server.options("openai", price=PRICE))])
    assert (code, found) == (0, ["ok warning ok ok"])
    assert cause in shown
    assert "took 3 model calls" in shown


@pytest.mark.parametrize(
    ("reply", "fix"), [("Hello!", "use another model"), (Reply("{", end="length"), "max_tokens")]
)
def test_a_model_that_cannot_rule_fails(check, server, reply, fix):
    server.script(reply)
    code, found, shown = check([llm(server.options("openai", price=PRICE))])
    assert (code, found) == (2, ["ok failed warning ok"])
    assert fix in shown


@pytest.mark.parametrize(
    "reply",
    [
        "It is right.",
        Reply(tools={"judge_verdict": {}}),
        Reply(tools={"other": {"approved": True}}),
        Fault(400, "This model does not support tools."),
    ],
)
@pytest.mark.parametrize(("judge", "code", "status"), [(llm, 0, "warning"), (agent, 2, "failed")])
def test_tools_must_work_only_for_agent_judges(check, server, reply, judge, code, status):
    server.script(PASS, reply)
    result = check([judge(server.options("openai", price=PRICE))])
    assert result[:2] == (code, [f"ok ok {status} ok"])


def test_an_outage_between_the_calls_leaves_tools_untested(check, server):
    server.script(PASS, Fault(503))
    assert check([llm(server.options("openai", price=PRICE))])[:2] == (3, ["ok ok untested ok"])


def test_a_key_in_a_models_reply_is_masked(check, server):
    server.script(Reply(f"Not with {KEY}.", end="refusal"))
    _, found, shown = check([llm(server.options("openai"))])
    assert found == ["ok failed warning warning"]
    assert "Not with ***" in shown
    assert KEY not in shown


def test_a_price_is_no_use_without_token_counts(check, server):
    server.script(Reply(json.dumps(PASS), tokens=(0, 0)), Reply(tools=CALL.tools, tokens=(0, 0)))
    _, found, shown = check([llm(server.options("openai", price=PRICE))])
    assert found == ["ok ok ok warning"]
    assert "--max-calls" in shown


def test_the_embedded_model_is_not_downloaded_unasked(check, tmp_path, monkeypatch):
    monkeypatch.setenv("JURYGRAPH_CACHE", str(tmp_path / "cache"))
    code, found, shown = check({"a": llm(None)})
    assert (code, found) == (3, [f"untested {UNTRIED}"])
    assert "--download" in shown
    assert not (tmp_path / "cache").exists()
    assert check({"a": llm("local:missing.gguf")})[:2] == (2, [f"failed {UNTRIED}"])


def test_a_jury_without_models_has_nothing_to_check(check):
    code, found, shown = check([{"type": "length", "max": 5}])
    assert (code, found) == (0, [])
    assert "nothing to check" in shown


@pytest.mark.parametrize("timeout", ["0", "nan"])
def test_a_bad_timeout_costs_no_call(check, server, timeout):
    code, _, shown = check([llm(server.options("openai"))], "--timeout", timeout)
    assert (code, server.requests) == (2, [])
    assert "--timeout must be" in shown


@pytest.mark.model
def test_the_embedded_model_is_tried_once_it_is_downloaded(check):
    judges = [llm("local:HuggingFaceTB/SmolLM2-135M-Instruct")]
    assert check(judges, "--download")[:2] == (0, ["ok ok ok ok"])
    assert check(judges, "--timeout", "0.001")[:2] == (0, ["ok ok ok ok"])


def test_a_new_claude_is_held_to_the_schema_that_it_was_sent(check, server):
    server.script({"explanation": "Fine.", "verdict": "pass"}, CALL)
    model = server.options("anthropic", "claude-opus-5-5")
    assert check([llm(model)])[:2] == (0, ["ok ok ok ok"])
