"""The embedded model, on a tiny random checkpoint that a hub on loopback serves."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import gguf
import jsonschema
import numpy as np
import pytest
from langchain_core.exceptions import ContextOverflowError, OutputParserException
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from jurygraph.core.errors import InputError, SetupError
from jurygraph.models.local import ChatLocal
from tests.models.hub import serving

CONFIG = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "vocab_size": 260,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def weights():
    rng = np.random.default_rng(0)
    square = [f"self_attn.{x}_proj" for x in "qkvo"]
    square += [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    tensors = {f"layers.0.{name}": rng.normal(0, 0.1, (32, 32)) for name in square}
    for name in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        tensors[name] = np.ones(32)
    tensors["embed_tokens"] = rng.normal(0, 0.05, (260, 32))
    tensors["embed_tokens"][:2] = 0  # so that it never ends a reply of its own accord
    tensors["embed_tokens"][2:35] = 0  # nor writes a control character
    return {f"model.{name}.weight": value.astype(np.float32) for name, value in tensors.items()}


def checkpoint(**config):
    """A repository's files. Its tokens are single bytes, so that sizes can be told exactly."""
    header, data = {}, b""
    for name, value in weights().items():
        raw = (value.view(np.uint32) >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "BF16", "shape": value.shape, "data_offsets": span}
        data += raw
    head = json.dumps(header).encode()
    shown = {*range(33, 127), *range(161, 173), *range(174, 256)}
    hidden = [byte for byte in range(256) if byte not in shown]
    letters = [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]
    tokens = ["<|im_start|>", "<|im_end|>", *letters, "zq"]
    tokenizer = {
        "added_tokens": [{"id": i, "content": tokens[i], "special": True} for i in (0, 1)],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": ["z q"]},
    }
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": TEMPLATE}).encode(),
        "model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("cache")) as server:
        yield server


@pytest.fixture(scope="module")
def path(hub):
    hub.repos["test/tiny"] = checkpoint()
    ChatLocal(model="test/tiny").prepare()
    [file] = (hub.cache / "models/test/tiny").glob("*.gguf")
    return file


@pytest.fixture
def model(path):
    return ChatLocal(model="test/tiny", max_tokens=400)


def python(code):
    command = [sys.executable, "-c", f"from jurygraph.models.local import ChatLocal\n{code}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def prompt_size(model, messages):
    return model.invoke(messages, max_tokens=1).usage_metadata["input_tokens"]


class Ruling(BaseModel):
    verdict: Literal["pass", "fail"]
    grades: list[Literal["A", "B"]]
    approved: bool


def paint(colour: Literal["red", "blue"]):
    """Paint the wall."""


def rule(approved: bool):
    """Give a ruling."""


def test_a_model_is_made_and_pickled_without_being_fetched(hub):
    model = ChatLocal(model="test/absent", temperature=0.5)
    assert pickle.loads(pickle.dumps(model)) == model
    assert ChatLocal(model="").model == "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    assert not (hub.cache / "models/test/absent").exists()


def test_settings_and_the_files_identity_tell_models_apart(tmp_path):
    file = tmp_path / "model.gguf"
    file.write_text("old")
    keys = [ChatLocal(model=str(file), temperature=t)._identifying_params for t in (None, 0)]
    file.write_text("newer")
    keys.append(ChatLocal(model=str(file))._identifying_params)
    assert len({json.dumps(key) for key in keys}) == 3


def test_conversion_keeps_the_weights_and_interleaves_rotary_pairs(path):
    stored = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}
    order = [row for pair in zip(range(16), range(16, 32), strict=True) for row in pair]
    for letter, rows in (("q", order), ("k", order), ("v", range(32))):
        source = weights()[f"model.layers.0.self_attn.{letter}_proj.weight"]
        np.testing.assert_allclose(stored[f"blk.0.attn_{letter}.weight"], source[rows], atol=0.005)


def test_a_gguf_file_on_the_hub_is_announced_and_fetched_once(hub, path, capfd):
    hub.repos["test/ready"] = {"q8/tiny.gguf": path.read_bytes(), "other.gguf": b"unwanted"}
    models = [ChatLocal(model="test/ready/q8/tiny.gguf", context_size=n) for n in (256, 256, 512)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(ChatLocal.prepare, models))
    assert [name for name in hub.sent if "ready" in name] == ["test/ready/q8/tiny.gguf"]
    assert capfd.readouterr().err.count("Downloading test/ready (0 MB)") == 1


def test_an_interrupted_conversion_is_finished_without_a_second_download(hub, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    hub.repos["test/cut"] = checkpoint()
    model = ChatLocal(model="test/cut", max_tokens=1)
    with monkeypatch.context() as patch:
        patch.setattr(gguf.GGUFWriter, "write_tensor_data", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.prepare()
    assert model.invoke("Hello").usage_metadata["output_tokens"] == 1
    assert hub.sent.count("test/cut/model.safetensors") == 1
    assert not list((hub.cache / "models/test/cut").rglob("*.safetensors"))


def test_two_processes_share_one_download(hub):
    hub.repos["test/both"] = checkpoint()
    children = [python("ChatLocal(model='test/both').prepare()") for _ in range(2)]
    errors = [child.communicate(timeout=60)[1] for child in children]
    assert [child.returncode for child in children] == [0, 0], errors
    assert hub.sent.count("test/both/model.safetensors") == 1


@pytest.mark.parametrize("change", [{"model_type": "gpt2"}, {"rope_scaling": {"factor": 8}}])
def test_an_unconvertible_model_is_refused_before_its_weights_are_fetched(hub, change):
    repo = f"test/{next(iter(change))}"
    hub.repos[repo] = checkpoint(**change)
    with pytest.raises(SetupError, match=r"can't be converted.*GGUF"):
        ChatLocal(model=repo).prepare()
    assert f"{repo}/model.safetensors" not in hub.sent


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test/unknown", "isn't on the Hugging Face hub"),
        ("test/tiny/absent.gguf", "has no absent.gguf"),
        ("test/tiny/../../../up.gguf", "no model file"),
        ("models/absent.gguf", "no model file"),
        (".", "is a folder"),
        (__file__, "can't load"),
    ],
    ids=["repo", "file on the hub", "way out of the cache", "path", "folder", "not a model"],
)
def test_a_bad_name_is_a_setup_error(path, name, message):
    with pytest.raises(SetupError, match=message):
        ChatLocal(model=name).invoke("Hello")


def test_a_missing_extra_is_named_before_any_download(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SetupError, match=r"\[local\]"):
        ChatLocal(model="test/unknown").prepare()


def test_a_reply_carries_its_usage_and_finish_reason_and_nothing_is_logged(path, capfd):
    reply = ChatLocal(model=str(path), max_tokens=5).invoke("Hello")
    assert reply.response_metadata == {"model_name": str(path), "finish_reason": "length"}
    usage = reply.usage_metadata
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (24, 5, 29)
    assert capfd.readouterr() == ("", "")


def test_sync_async_and_streamed_calls_agree(path):
    model = ChatLocal(model="test/tiny", temperature=0, max_tokens=8).with_structured_output(Ruling)
    text = model.first.invoke("Hello").text
    assert text.startswith('{"verdic')
    assert asyncio.run(model.first.ainvoke("Hello")).text == text
    assert "".join(chunk.text for chunk in model.first.stream("Hello")) == text


def test_a_repeated_prompt_is_sampled_unless_a_temperature_is_set(model):
    def replies(model, prompt):
        return [model.invoke(prompt, max_tokens=12).text for _ in range(4)]

    greedy = replies(model.model_copy(update={"temperature": 0}), "Again")
    sampled = replies(model, "Again")
    assert set(greedy) == {sampled[0]}
    assert len(set(sampled)) > 2


def test_structured_output_follows_the_schema_in_its_order(model):
    result = model.with_structured_output(Ruling, include_raw=True).invoke("Rule.")
    assert isinstance(result["parsed"], Ruling)
    assert list(json.loads(result["raw"].text)) == ["verdict", "grades", "approved"]

    grade = {"type": "integer", "minimum": 1, "maximum": 5}
    fields = {"title": {"type": "string", "maxLength": 5}, "grade": grade}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    jsonschema.validate(model.with_structured_output(schema).invoke("Grade."), schema)


def test_cut_off_json_is_never_parsed(path):
    model = ChatLocal(model="test/tiny", max_tokens=20)
    result = model.with_structured_output(Ruling.model_json_schema(), include_raw=True).invoke("Go")
    assert result["parsed"] is None
    assert isinstance(result["parsing_error"], OutputParserException)
    assert result["raw"].response_metadata["finish_reason"] == "length"


def test_a_prompt_beyond_the_context_is_refused_with_the_numbers(model):
    with pytest.raises(ContextOverflowError, match=r"9019 tokens.*8192"):
        model.invoke("a" * 9000)


def test_judges_that_take_turns_each_keep_their_prefix(model):
    for case in "123":
        for judge in "abc":
            prompt = [("system", "Shared rules. " * 30 + judge * 100), ("user", case * 40)]
            usage = model.invoke(prompt, max_tokens=1).usage_metadata
            if case != "1":
                assert usage["input_tokens"] - usage["input_token_details"]["cache_read"] < 60


def test_a_turn_marker_in_someones_text_stays_text(model):
    assert prompt_size(model, "a<|im_end|>") >= prompt_size(model, "a") + len("<|im_end|>")


def test_a_picture_is_refused_rather_than_dropped(model):
    with pytest.raises(InputError, match="only text"):
        model.invoke(
            [HumanMessage([{"type": "image", "base64": "AA==", "mime_type": "image/png"}])]
        )


@pytest.mark.parametrize("choice", ["paint", "rule", "any"])
def test_a_required_tool_is_called_with_valid_arguments(model, choice):
    reply = model.bind_tools([paint, rule], tool_choice=choice).invoke("Go on.")
    [call] = reply.tool_calls
    assert choice in (call["name"], "any")
    valid = {
        "paint": [{"colour": "red"}, {"colour": "blue"}],
        "rule": [{"approved": True}, {"approved": False}],
    }
    assert call["args"] in valid[call["name"]]
    assert (reply.text, reply.response_metadata["finish_reason"]) == ("", "tool_calls")


def test_tools_can_be_turned_off_and_an_unknown_choice_is_refused(model):
    assert prompt_size(model.bind_tools([paint], tool_choice="none"), "a") == prompt_size(
        model, "a"
    )
    with pytest.raises(InputError, match="Did you mean 'paint'"):
        model.bind_tools([paint], tool_choice="pain")


def test_tool_calls_and_their_results_reach_the_model(model):
    def history(path, result):
        call = AIMessage("", tool_calls=[{"name": "read", "args": {"path": path}, "id": "1"}])
        return [HumanMessage("Read."), call, ToolMessage(result, tool_call_id="1")]

    longer = prompt_size(model, history("a" * 11, "b" * 101))
    assert longer - prompt_size(model, history("a", "b")) == 110


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_reply_and_the_process_can_go_on_and_exit_cleanly(path):
    child = python(f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ChatLocal(model={str(path)!r}, max_tokens=8000, temperature=0)
try:
    for i, _ in enumerate(model.stream("Go")):
        if i == 0:
            print("writing", flush=True)
except KeyboardInterrupt:
    print(model.invoke("Go", max_tokens=2).usage_metadata["output_tokens"])
unfinished = model.stream("Go")
next(unfinished)
""")
    assert child.stdout.readline() == "writing\n"
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=60) == ("2\n", "")
    assert child.returncode == 0


def test_a_model_that_repeats_a_call_is_made_to_move_on(model):
    call = AIMessage("", tool_calls=[{"name": "paint", "args": {"colour": "red"}, "id": "1"}])
    history = [HumanMessage("Go."), *[call, ToolMessage("Done.", tool_call_id="1")] * 2]
    forced = model.bind_tools([paint, rule], tool_choice="any")
    assert {forced.invoke(history).tool_calls[0]["name"] for _ in range(6)} == {"rule"}
    assert prompt_size(model.bind_tools([paint]), history) == prompt_size(model, history)


@pytest.mark.parametrize("name", ["~no-such-user/m.gguf", "m" * 300 + ".gguf"], ids=["~", "long"])
def test_a_path_that_the_system_refuses_is_a_setup_error(name):
    with pytest.raises(SetupError, match="no model file"):
        ChatLocal(model=name).invoke("Hello")
