"""Dollar values are worked out from the providers' published prices for a million tokens."""

import json
import pickle
import re
from dataclasses import replace

import pytest
from genai_prices import data_snapshot

from jurygraph import InputError, Jury, LLMJudge, Store, evaluate, load
from jurygraph.testing import ScriptedModel
from tests.servers import PROVIDERS, Reply
from tests.votes import run

CASE = {"output": "Paris"}
PASS = json.dumps({"reasoning": "Fine.", "verdict": "pass"})
OWN = {"input": 0.2, "output": 0.6}
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.fixture
def usage(server):
    def vote(model, tokens=(100_000, 1_000), **reply):
        server.script(Reply(PASS, tokens=tokens, **reply))
        judgment = LLMJudge("Right.", model=model).vote(CASE)
        assert judgment.passed, judgment.error
        return judgment.usage

    return vote


@pytest.fixture
def hosted_by(server):
    """Has the price list take the loopback server for a provider's own."""

    def move(seller):
        providers = [
            replace(each, api_pattern=re.escape(server.url)) if each.id == seller else each
            for each in data_snapshot.get_snapshot().providers
        ]
        data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot(providers, False))

    yield move
    data_snapshot.set_custom_snapshot(None)


def dollars(amount):
    return None if amount is None else pytest.approx(amount)


def openai_usage(**more):
    return {"usage": {"prompt_tokens": 100_000, "completion_tokens": 1_000} | more}


# gpt-5: $1.25 in, $0.125 cached, $10 out. Flex and batch are half, and priority is double.
@pytest.mark.parametrize("api", [{}, {"use_responses_api": True}], ids=["chat", "responses"])
@pytest.mark.parametrize(
    ("tier", "cost"),
    [("default", 0.03375), ("flex", 0.016875), ("priority", 0.0675), ("scale", None)],
)
def test_the_tier_that_served_a_call_sets_its_price(server, usage, api, tier, cost):
    model = server.options("openai", "gpt-5", service_tier="priority", **api)
    used = usage(model, cache_read=90_000, fields={"service_tier": tier})
    assert (used.input_tokens, used.cost) == (100_000, dollars(cost))


def test_a_tier_without_a_price_for_this_model_is_unknown(server, usage):
    model = server.options("openai", "gpt-3.5-turbo")
    assert usage(model, fields={"service_tier": "priority"}).cost is None


def test_a_cut_off_reply_is_priced_like_any_other(server):
    flex = {"service_tier": "flex"}
    server.script(Reply("{", end="length", tokens=(100_000, 1_000), cache_read=90_000, fields=flex))
    judgment = LLMJudge("Right.", model=server.options("openai", "gpt-5")).vote(CASE)
    assert (judgment.error.kind, judgment.usage.cost) == ("truncated", dollars(0.016875))


@pytest.mark.parametrize(
    ("provider", "name", "read", "cost"),
    [
        ("openai", "gpt-5.4", 272_000, 0.68 + 0.015),  # $2.50 and $15
        ("openai", "gpt-5.4", 300_000, 1.5 + 0.0225),  # $5 and $22.50
        ("google_genai", "gemini-3.1-pro-preview", 200_000, 0.4 + 0.012),  # $2 and $12
        ("google_genai", "gemini-3.1-pro-preview", 300_000, 1.2 + 0.018),  # $4 and $18
    ],
)
def test_a_long_prompt_has_the_long_context_price(server, usage, provider, name, read, cost):
    assert usage(server.options(provider, name), (read, 1_000)).cost == dollars(cost)


def written(minutes=0, hour=0):
    lifetimes = {"ephemeral_5m_input_tokens": minutes, "ephemeral_1h_input_tokens": hour}
    return {"cache_creation_input_tokens": minutes + hour, "cache_creation": lifetimes}


# Sonnet: $3 in, $0.30 read, $3.75 written for five minutes, $6 for an hour.
@pytest.mark.parametrize(
    ("counts", "cost"),
    [
        (written(minutes=100_000), 0.375),
        (written(hour=100_000), 0.6),
        (written(minutes=60_000, hour=40_000), 0.465),
        ({"cache_creation_input_tokens": 100_000}, 0.375),
        ({"cache_read_input_tokens": 100_000}, 0.03),
        ({"input_tokens": 100_000, "service_tier": "standard", "inference_geo": "global"}, 0.3),
        ({"input_tokens": 100_000, "service_tier": "batch"}, 0.15),
        ({"input_tokens": 100_000, "inference_geo": "us"}, 0.33),
        ({"input_tokens": 100_000, "service_tier": "priority"}, None),  # by contract
        ({"input_tokens": 100_000, "speed": "fast"}, None),
    ],
)
def test_anthropic_is_priced_by_cache_lifetime_and_tier(server, usage, counts, cost):
    fields = {"usage": {"input_tokens": 0, "output_tokens": 0} | counts}
    used = usage(server.options("anthropic", "claude-sonnet-4-6"), fields=fields)
    assert (used.input_tokens, used.cost) == (100_000, dollars(cost))


@pytest.mark.parametrize(
    ("counts", "output"),
    [
        ({"total_tokens": 101_000, "completion_tokens_details": {"reasoning_tokens": 900}}, 1_000),
        ({"total_tokens": 101_900, "completion_tokens_details": {"reasoning_tokens": 900}}, 1_900),
        ({"total_tokens": 101_900}, 1_900),
        ({"completion_tokens_details": {"reasoning_tokens": 4_000}}, 5_000),
    ],
    ids=["inside", "outside", "only in the total", "no total"],
)
def test_reasoning_is_paid_for_once(server, usage, counts, output):
    used = usage(server.options("openai", "gpt-5"), fields=openai_usage(**counts))
    assert (used.output_tokens, used.cost) == (output, dollars(0.125 + output * 10 / 1e6))


@pytest.mark.parametrize(
    ("figures", "cost"),
    [
        ({"cost": 0.0421}, 0.0421),
        ({"cost": 0}, 0),
        ({"cost": 0.04, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.04}}, 0.04),
        (
            {"cost": 0.002, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.04}},
            0.042,
        ),
        ({"cost": 0.002, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": "cheap"}, None),
    ],
)
def test_a_gateways_own_figure_is_the_cost(server, usage, figures, cost):
    model = server.options("openai", "acme/unlisted")
    assert usage(model, fields=openai_usage(**figures)).cost == dollars(cost)


def test_a_gateways_figure_beats_the_list_and_the_users_price_beats_both(server, usage):
    fields = openai_usage(cost=0.5)
    assert usage(server.options("openai", "gpt-5"), fields=fields).cost == 0.5
    assert usage(server.options("openai", "gpt-5", price=OWN), fields=fields).cost == 0.0206


# Gemini 3.1 Pro: $2 in, $0.20 cached, $12 out, thoughts included. Flex is half.
def test_gemini_is_priced_with_its_thoughts_its_cache_and_the_tier_asked_for(server, usage):
    model = server.options("google_genai", "gemini-3.1-pro-preview")
    assert usage(model, cache_read=90_000, reasoning=800).cost == dollars(0.05)
    assert usage(model | {"service_tier": "flex"}).cost == dollars(0.106)
    chat = server.chat("google_genai", "gemini-3.1-pro-preview")
    assert usage(chat.bind(service_tier="flex")).cost == dollars(0.106)


# Sonnet 4.5 on Bedrock: $3 and $15 by the global profile, and a tenth more by a regional one.
@pytest.mark.parametrize(
    ("name", "options", "cost"),
    [
        (f"global.{SONNET}", {}, 0.315),
        (f"global.{SONNET}", {"base_model": SONNET}, 0.315),
        (f"eu.{SONNET}", {}, 0.3465),
        (f"arn:aws:bedrock:us-east-1:1:inference-profile/us.{SONNET}", {}, 0.3465),
        ("arn:aws:bedrock:us-east-1:1:provisioned-model/abc", {"base_model": SONNET}, None),
    ],
)
def test_bedrock_is_priced_by_its_inference_profile(server, usage, name, options, cost):
    model = server.options("bedrock_converse", name) | {"provider": "anthropic"} | options
    assert usage(model).cost == dollars(cost)


# Nova Pro: $0.80 and $3.20. Flex is half, and priority three quarters more.
@pytest.mark.parametrize(
    ("tier", "cost"),
    [("default", 0.0832), ("flex", 0.0416), ("priority", 0.1456), ("reserved", None)],
)
def test_bedrock_is_priced_by_its_tier(server, usage, tier, cost):
    model = server.options("bedrock_converse", "us.amazon.nova-pro-v1:0")
    assert usage(model, fields={"serviceTier": {"type": tier}}).cost == dollars(cost)


def test_bedrock_is_priced_with_its_cache(server, usage):
    model = server.options("bedrock_converse", f"global.{SONNET}")
    used = usage(model, cache_read=50_000, cache_written=40_000)
    assert used.cost == dollars(0.03 + 0.015 + 0.15 + 0.015)


@pytest.mark.parametrize(("tier", "cost"), [("default", 0.135), ("flex", 0.0675)])
def test_azure_is_priced_by_the_model_behind_a_deployment(server, usage, hosted_by, tier, cost):
    hosted_by("azure")
    fields = {"model": "gpt-5-2025-08-07", "service_tier": tier}
    assert usage(server.options("azure_openai", "gpt-4o"), fields=fields).cost == dollars(cost)


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("openai", "gpt-oss-120b"),
        ("openai", "deepseek-chat"),
        ("google_genai", "gemma-3"),
        ("ollama", "gpt-oss-120b"),
        ("ollama", "gpt-4o"),
    ],
)
def test_a_self_hosted_model_gets_no_hosted_price(server, usage, provider, name):
    assert usage(server.options(provider, name)).cost is None
    assert usage(server.chat(provider, name).with_retry()).cost is None


def test_a_server_that_answers_with_another_model_gets_no_price_for_the_name(server, usage):
    assert usage(server.options("openai", "gpt-5"), fields={"model": "qwen3-8b"}).cost is None


def test_a_host_has_its_own_prices_and_no_others(server, usage, hosted_by):
    hosted_by("cerebras")  # $0.35 and $0.75
    assert usage(server.options("openai", "gpt-oss-120b")).cost == dollars(0.03575)
    assert usage(server.options("openai", "gpt-5")).cost is None


@pytest.mark.parametrize("price", [None, OWN])
@pytest.mark.parametrize(
    "reply",
    [{"fields": {"usage": None}}, {"tokens": (0, 0)}, {"tokens": (10, 10), "cache_read": 50}],
    ids=["none", "zeros", "more cached than read"],
)
def test_counts_that_cannot_be_right_have_no_cost(server, usage, reply, price):
    assert usage(server.options("openai", "gpt-5", price=price), **reply).cost is None


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_own_price_counts_and_is_not_sent(server, provider, way):
    server.script(Reply(PASS, tokens=(100_000, 1_000)))
    judge = LLMJudge("Right.", model=server.options(provider, price=OWN))
    assert run(way, judge, "vote", CASE).usage.cost == 0.0206
    assert "price" not in json.dumps(server.requests[0].body)


@pytest.mark.parametrize(
    ("rates", "cost"),
    [
        ({}, 0.1),
        ({"cache_read": 0.1, "cache_write": 2}, 0.01 + 0.004 + 0.1),
        ({"cache_read": 0.1, "cache_write": 2, "cache_write_1h": 4}, 0.01 + 0.004 + 0.06 + 0.08),
    ],
)
def test_an_own_price_may_have_cache_rates(server, usage, rates, cost):
    counts = {"input_tokens": 10_000, "output_tokens": 0, "cache_read_input_tokens": 40_000}
    model = {"model": server.chat("anthropic"), "price": {"input": 1, "output": 5} | rates}
    fields = {"usage": counts | written(minutes=30_000, hour=20_000)}
    assert usage(model, fields=fields).cost == dollars(cost)


def test_a_free_model_needs_no_counts(server, usage):
    model = server.options("openai", price={"input": 0, "output": 0})
    assert usage(model, fields={"usage": None}).cost == 0


def test_an_own_price_outlasts_pickling_and_keeps_a_budget(server):
    judge = LLMJudge("Right.", model=server.options("ollama", price=OWN))
    cases = [{"output": str(number)} for number in range(9)]
    results = evaluate(pickle.loads(pickle.dumps(judge)), cases, concurrency=1, max_cost=0.00009)
    assert (results.passed, results.spent.cost) == (3, dollars(0.000096))


@pytest.mark.parametrize("kind", ["name", "object"])
def test_another_price_keeps_the_fingerprint_and_the_stored_answers(server, tmp_path, kind):
    model = server.options("openai") if kind == "name" else server.chat("openai")
    options = model if kind == "name" else {"model": model}
    models = [model, options | {"price": OWN}, options | {"price": {"input": 9, "output": 9}}]
    juries = [Jury([LLMJudge("Right.", model=each)]) for each in models]
    with Store(tmp_path / "store.db") as store:
        assert all(jury.vote(CASE, store=store).passed for jury in juries)
    assert len({jury.fingerprint() for jury in juries}) == len(server.requests) == 1


def test_a_jury_file_takes_a_price_and_places_its_faults(server, tmp_path):
    path = tmp_path / "jury.json"
    entry = {"type": "llm", "criteria": "Right."}
    path.write_text(json.dumps(entry | {"model": server.options("openai", price=OWN)}))
    assert load(path).vote(CASE).usage.cost == 0.000032
    path.write_text(json.dumps(entry | {"model": server.options("openai", price={"input": 1})}))
    with pytest.raises(InputError, match=r'jury\.json.*needs "input" and "output"'):
        load(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"price": 0.2}, 'needs "input" and "output"'),
        ({"price": {"input": 0.2}}, 'needs "input" and "output"'),
        ({"price": {"input": 1, "ouput": 2}}, "Did you mean 'output'"),
        ({"price": OWN | {"input": -1}}, "input price must be a finite number from 0 up"),
        ({"price": OWN | {"output": "0.6"}}, "output price must be"),
        ({"price": OWN | {"output": True}}, "output price must be"),
        ({"price": OWN | {"cache_read": float("nan")}}, "cache_read price must be"),
        ({"price": OWN, "temperature": 0}, "Set temperature on the object"),
    ],
)
def test_a_bad_price_is_refused_with_the_fix(given, message):
    with pytest.raises(InputError, match=message):
        LLMJudge("Right.", model={"model": ScriptedModel(), **given})
