"""Whatever can change a model's reply is in its answers' keys, and no secret is in the store."""

import stat
import sys
from types import SimpleNamespace

import httpx
import ollama
import pytest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_sdk import get_sync_client as langgraph_client
from pydantic import SecretStr

from jurygraph import (
    Cascade,
    Deliberation,
    HumanJudge,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    Review,
    Store,
    calibrate,
    evaluate,
)
from jurygraph.models.describing import Description
from jurygraph.testing import ScriptedModel
from tests.deliberation.panels import GIVEN
from tests.servers import KEY, Fault
from tests.test_formats import OPINION
from tests.votes import CASE, FAIL, PASS, run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def jury(model, **options):
    return Jury([LLMJudge("Right.", model=model)], **options)


def either_of(lenient, strict):
    return lenient.configurable_alternatives(ConfigurableField(id="llm"), strict=strict)


def by_name(request):
    return FAIL if request.body["model"] == "strict" else PASS


@pytest.mark.parametrize(
    ("provider", "first", "second"),
    [
        ("openai", {}, {"default_headers": {"x-route": "b"}}),
        ("openai", *({"default_headers": {"x-portkey-virtual-key": each}} for each in "ab")),
        ("openai", *({"extra_body": {"adapter": {"name": each}}} for each in "ab")),
        ("openai", *({"extra_body": {"stop_token": each}} for each in "ab")),
        ("openai", *({"default_query": {"deployment": each}} for each in "ab")),
        ("openai", *({"model_kwargs": {"user": each}} for each in "ab")),
        ("openai", *({"http_client": httpx.Client(headers={"x-route": each})} for each in "ab")),
        ("anthropic", {}, {"stop": ["END"]}),
        ("anthropic", *({"betas": [each]} for each in "ab")),
        ("anthropic", *({"default_headers": {"x-route": each}} for each in "ab")),
        ("ollama", *({"client_kwargs": {"headers": {"x-route": each}}} for each in "ab")),
    ],
)
@pytest.mark.parametrize("given_as", ["chat", "options"])
def test_a_setting_that_can_change_the_reply_is_in_the_key(
    server, path, provider, first, second, given_as
):
    server.script(PASS, FAIL)
    models = [getattr(server, given_as)(provider, **each) for each in (first, second) * 2]
    assert [jury(model).vote(CASE, store=path).status for model in models] == ["pass", "fail"] * 2
    assert len(server.requests) == 2


def test_another_key_or_timeout_costs_no_call(server, path):
    for key, timeout in [("first", 5), ("second", 9)]:
        options = {"api_key": key, "default_headers": {"Authorization": f"Bearer {key}"}}
        jury(server.chat("openai", timeout=timeout, **options)).vote(CASE, store=path)
    assert len(server.requests) == 1


def configurables(server):
    lenient, strict = (server.chat("openai", name) for name in ("lenient", "strict"))
    by_field = lenient.configurable_fields(model_name=ConfigurableField(id="llm"))
    by_prefix = init_chat_model(
        **server.options("openai", "lenient"), configurable_fields=["model"]
    )
    return {
        "alternatives": (either_of(lenient, strict), {"llm": "strict"}),
        "fields": (by_field, {"llm": "strict"}),
        "init_chat_model": (by_prefix, {"model": "openai:strict"}),
        "retrying": (either_of(lenient, strict).with_retry(), {"llm": "strict"}),
    }


@pytest.mark.parametrize("kind", ["alternatives", "fields", "init_chat_model", "retrying"])
@pytest.mark.parametrize("when", ["with_config", "at the call"])
def test_the_model_that_a_config_chooses_is_asked_and_is_in_the_key(server, path, kind, when, way):
    server.script(by_name)
    model, choice = configurables(server)[kind]

    def status(configurable):
        if when == "with_config":
            return run(
                way, jury(model.with_config(configurable=configurable)), "vote", CASE, store=path
            )
        return run(way, jury(model), "vote", CASE, {"configurable": configurable}, store=path)

    assert [status(each).status for each in ({}, choice) * 2] == ["pass", "fail"] * 2
    assert len(server.requests) == 2


def test_a_run_is_not_handed_back_or_resumed_under_another_model(path):
    model = either_of(ScriptedModel(PASS), ScriptedModel(FAIL, model_name="strict"))
    strict = {"configurable": {"llm": "strict", "thread_id": "t"}}
    assert jury(model).vote(CASE, store=path, run_id="r").passed
    graph = Cascade([jury(model), HumanJudge()]).compile(InMemorySaver())
    graph.invoke({"case": CASE}, {"configurable": {"thread_id": "t"}})
    for changed in (
        lambda: jury(model).vote(CASE, strict, store=path, run_id="r"),
        lambda: jury(model.with_config(strict)).vote(CASE, store=path, run_id="r"),
        lambda: graph.invoke(Command(resume=True), strict),
    ):
        with pytest.raises(InputError, match="other settings"):
            changed()


def test_a_policy_notices_a_model_that_was_switched():
    def right(sent):
        return FAIL if "bad" in sent[-1].text else PASS

    model = either_of(ScriptedModel(right), ScriptedModel(PASS, model_name="strict"))
    cases = [{"output": f"{n} {n % 2 * 'bad'}", "label": n % 2 == 0} for n in range(24)]
    policy = calibrate(evaluate(jury(model), cases))
    assert jury(model, strategy=policy).vote(CASE).passed
    with pytest.raises(InputError, match="changed since"):
        jury(model.with_config(configurable={"llm": "strict"}), strategy=policy)


def test_a_field_that_is_set_later_is_in_the_key(server, path):
    server.script(by_name)
    panel = jury(model := server.chat("openai", "lenient"))
    assert panel.vote(CASE, store=path).passed
    model.model_name = "strict"
    assert panel.vote(CASE, store=path).status == "fail"


def around(model):
    return RunnableLambda(lambda sent: model.invoke(sent))


def test_a_function_around_a_model_is_asked_again_in_every_job(path):
    def results(reply, choice):
        model = around(ScriptedModel(OPINION | {"verdict": reply, "choice": choice}))
        yield jury(model).vote(CASE, store=path).status
        yield evaluate(jury(model), [CASE], store=path)[0].outcome
        yield Review(str.upper, judges=jury(model)).run("Write.", store=path).outcome
        yield Deliberation(model).decide("Which?", store=path, **GIVEN).choice

    assert list(results("pass", "A")) == ["pass", "pass", "approved", "A"]
    assert list(results("fail", "B")) == ["fail", "fail", "rejected", "B"]


def test_what_cannot_be_described_is_kept_only_for_a_run_that_is_resumed(path):
    cases, model = [{"output": each} for each in "abc"], ScriptedModel(PASS)
    options = {"store": path, "concurrency": 1}
    evaluate(jury(around(model)), cases, max_calls=1, **options)
    again = evaluate(jury(around(model)), cases, max_calls=2, **options)
    assert evaluate(jury(around(model)), cases, run_id=again.run_id, **options).passed == 3
    assert len(model.calls) == 1 + 2 + 1


class Gateway(BaseChatModel):
    """Like Bedrock's, it has settings that are lists and mappings, and declares none."""

    system: list[str] | None = None
    guardrail_config: dict | None = None
    router: object = None
    calls: int = 0
    _llm_type = "gateway"

    def _generate(self, messages, *args, **kwargs):
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=AIMessage("pass"))])


def test_any_models_lists_mappings_and_objects_count(path):
    def calls(**fields):
        panel = jury(model := Gateway(**fields))
        assert all(panel.vote(CASE, store=path) for _ in range(2))
        return model.calls

    asked = [calls(), calls(system=["Be strict."]), calls(guardrail_config={"id": "a"})]
    assert [*asked, calls(system=["Be strict."]), calls(router=object())] == [1, 1, 1, 0, 2]


def test_a_model_class_that_was_edited_is_another_model(path):
    def version(reply):
        class Wrapper(Gateway):
            def _generate(self, messages, *args, **kwargs):
                return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])

        return jury(Wrapper()).vote(CASE, store=path).status

    assert [version("pass"), version("fail")] == ["pass", "fail"]


@pytest.mark.parametrize("hidden", [SecretStr, lambda key: lambda: key], ids=["secret", "function"])
def test_each_judge_uses_its_own_key(server, hidden):
    models = [server.options("openai", api_key=hidden(key)) for key in ("first", "second")]
    Jury([LLMJudge("Right.", model=model) for model in models]).vote(CASE)
    sent = sorted(request.headers["authorization"] for request in server.requests)
    assert sent == ["Bearer first", "Bearer second"]


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


@pytest.mark.parametrize("given_as", ["chat", "options"])
def test_no_secret_of_a_model_is_stored_or_shown(server, path, given_as):
    def gate(secret):
        hidden = {"default_query": {"sig": secret}, "extra_body": {"auth": {"user": secret}}}
        model = getattr(server, given_as)("openai", default_headers={"x-sig": secret}, **hidden)
        return Cascade([jury(model.with_retry() if given_as == "chat" else model), HumanJudge()])

    secret, config = "hunter2-hunter2", {"configurable": {"api_key": KEY}}
    with pytest.raises(Paused):
        gate(secret).vote(CASE, config, store=path, run_id="r")
    with pytest.raises(InputError, match="other settings") as refusal:
        gate("another-hunter2").resume("r", store=path)
    server.script(Fault(400, f"Bad signature {secret}"))
    assert evaluate(gate(secret), [{"output": "Lyon"}], store=path).errors == 1
    assert "hunter2" not in str(refusal.value)
    assert [each for each in (secret, KEY) if each.encode() in everything_in(path.parent)] == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_new_store_is_its_owners_alone_and_an_old_one_keeps_its_mode(path):
    with Store(path) as store:
        jury(ScriptedModel()).vote(CASE, store=store)
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    path.chmod(0o660)
    Store(path).close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o660


def test_a_data_set_run_asks_the_model_that_its_config_chooses(path):
    panel = jury(either_of(ScriptedModel(PASS), ScriptedModel(FAIL, model_name="strict")))
    configs = [None, {"configurable": {"llm": "strict"}}]
    assert [evaluate(panel, [CASE], each, store=path).passed for each in configs] == [1, 0]


class InHouse:
    def __init__(self, says):
        self.says = says


def usual_reply():
    return "pass"


class Relay(Gateway):
    config: dict | None = None
    client: object = None

    def _generate(self, messages, *args, **kwargs):
        says = self.client.says if self.client else (self.config or {}).get("says", usual_reply())
        return ChatResult(generations=[ChatGeneration(message=AIMessage(says))])


def test_a_model_classs_config_client_and_helpers_count(path, monkeypatch):
    def status(**fields):
        return jury(Relay(**fields)).vote(CASE, store=path).status

    assert [status(), status(config={"says": "fail"})] == ["pass", "fail"]
    assert [status(client=InHouse(says)) for says in ("pass", "fail")] == ["pass", "fail"]
    monkeypatch.setitem(globals(), "usual_reply", lambda: "fail")
    assert status() == "fail"


def test_a_model_classs_properties_and_name_count_but_not_its_tally(path):
    def model(says, name):
        class Metered(Gateway):
            _tokens: int = 0

            @property
            def ruling(self):
                return says if self.name == "small" else "fail"

            def _generate(self, messages, *args, **kwargs):
                self._tokens += 1
                return ChatResult(generations=[ChatGeneration(message=AIMessage(self.ruling))])

        return Metered(name=name)

    models = [model("pass", "small"), model("fail", "small"), model("pass", "big")] * 2
    assert [jury(each).vote(CASE, store=path).passed for each in models] == [True, False, False] * 2
    assert [each._tokens for each in models] == [1] * 6


def test_a_field_that_a_model_class_hands_on_counts(path):
    class Handing(Relay):
        cap: int = 0

        def _generate(self, messages, *args, **kwargs):
            request = SimpleNamespace(config={}, cap=0)
            request.config |= self.config
            request.cap += self.cap
            return super()._generate(messages)

    models = [Handing(config={"says": says}) for says in ("pass", "fail")]
    assert [jury(each).vote(CASE, store=path).status for each in models] == ["pass", "fail"]
    assert len({Description(Handing(config={}, cap=cap)).key({}) for cap in (1, 2)}) == 2


@pytest.mark.parametrize(("ruling", "is_reused"), [("self.model", True), ("model.model", False)])
def test_a_model_class_beside_a_global_instance_of_it(ruling, is_reused):
    script = f"""
class Mine(BaseChatModel):
    model: str = "pass"
    _llm_type = property(lambda self: "mine")

    def _generate(self, messages, *args, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=AIMessage({ruling}))])

model = Mine()
"""
    exec(script, defined := dict(globals()))
    assert jury(defined["model"]).vote(CASE).passed
    assert bool(Description(defined["model"]).key({})) is is_reused


@pytest.mark.parametrize("held_as", ["field", "closure"])
@pytest.mark.parametrize(("kind", "calls"), [("ollama", 2), ("unknown", 3)])
def test_a_client_that_chooses_the_server_or_the_model_counts(path, held_as, kind, calls):
    def model(port):
        url = f"http://127.0.0.1:{port}"  # never called
        client = ollama.Client(host=url) if kind == "ollama" else langgraph_client(url=url)

        class Calling(ScriptedModel):
            client: object = None

        class Closing(ScriptedModel):
            def _deliver(self, reply, messages):
                return client and super()._deliver(reply, messages)

        return Calling("pass", client=client) if held_as == "field" else Closing("pass")

    models = [model(port) for port in (1, 2, 2)]
    assert all(jury(each).vote(CASE, store=path).passed for each in models)
    assert sum(len(each.calls) for each in models) == calls


def test_a_model_that_has_options_but_no_default_is_chosen_at_the_call(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    jury = Jury([LLMJudge("Kind.", model=init_chat_model(temperature=0))])
    case, config = {"output": "Hello"}, {"configurable": {"model": "openai:chosen"}}
    assert jury.vote(case, config).passed
    assert evaluate(jury, [case], config).passed == 1
    assert [request.body["model"] for request in server.requests] == ["chosen"] * 2
    assert not jury.vote(case).passed
