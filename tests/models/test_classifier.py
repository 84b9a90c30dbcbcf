"""Fetching and running the classifier, on a tiny random checkpoint from a hub on loopback."""

import asyncio
import json
import os
import pickle
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from jurygraph import Case, Jury, SetupError, evaluate
from jurygraph.judges import Entailment
from jurygraph.models.local import classifier
from tests.models.hub import serving

WORDS = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "we", "open", "close", "at", "nine", "five"]
CASE = Case(context="we open at nine", output="we close at five")


def checkpoint(seed=0, **changes):
    config = {
        "model_type": "deberta-v2",
        "relative_attention": True,
        "position_buckets": 256,
        "max_position_embeddings": 512,
        "max_relative_positions": -1,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
        "type_vocab_size": 0,
        "hidden_act": "gelu",
        "pooler_hidden_act": "gelu",
        "pos_att_type": ["p2c", "c2p"],
        "hidden_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "layer_norm_eps": 1e-7,
        "id2label": {"0": "entailment", "1": "not_entailment"},
    }
    layer = "deberta.encoder.layer.0"
    dense = [f"{layer}.attention.self.{part}_proj" for part in ("query", "key", "value")]
    dense += [f"{layer}.{part}.dense" for part in ("attention.output", "intermediate", "output")]
    norms = [
        "deberta.embeddings",
        "deberta.encoder",
        f"{layer}.attention.output",
        f"{layer}.output",
    ]
    shapes = dict.fromkeys([*dense, "pooler.dense"], (8, 8)) | {"classifier": (2, 8)}
    shapes |= {f"{name}.LayerNorm": (8,) for name in norms}
    shapes |= {"deberta.embeddings.word_embeddings": (len(WORDS), 8)}
    shapes |= {"deberta.encoder.rel_embeddings": (512, 8)}
    random, header, data = np.random.default_rng(seed), {}, b""
    for name, shape in shapes.items():
        for kind, size in {"weight": shape, "bias": shape[:1]}.items():
            values = random.normal(0, 0.6, size).astype("<f2").tobytes()
            ends = [len(data), len(data) + len(values)]
            header[f"{name}.{kind}"] = {"dtype": "F16", "shape": size, "data_offsets": ends}
            data += values
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(WORDS[:4])
    cuts = {"direction": "Right", "max_length": 512, "strategy": "LongestFirst", "stride": 0}
    words = json.loads(tokenizer.to_str()) | {"truncation": cuts}
    written = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config | changes).encode(),
        "tokenizer.json": json.dumps(words).encode(),
        "model.safetensors": struct.pack("<Q", len(written)) + written + data,
    }


def save(folder, files):
    folder.mkdir(exist_ok=True)
    for name, body in files.items():
        (folder / name).write_bytes(body)
    return folder


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("cache")) as server:
        server.repos["test/tiny"] = checkpoint()
        yield server


@pytest.fixture
def tiny(hub):
    return classifier.load("test/tiny")


def scores(loaded, *pairs):
    return [chance.result(30) for chance in loaded.score(pairs)]


def test_a_judge_is_made_and_pickled_without_a_download(hub):
    judge = Entailment(model="test/absent")
    assert pickle.loads(pickle.dumps(judge)).settings() == judge.settings()
    assert not (hub.cache / "models/test/absent").exists()


def test_a_model_is_announced_and_fetched_once(hub, capfd):
    hub.repos["test/once"] = checkpoint()
    first, second = (Entailment(model="test/once").vote(CASE) for _ in range(2))
    assert 0 < first.score == second.score < 1
    assert capfd.readouterr().err.count("Downloading test/once") == 1
    assert hub.sent.count("test/once/model.safetensors") == 1
    assert not list((hub.cache / "models/test/once").rglob("*.safetensors"))


def test_a_download_that_is_cut_off_is_made_good_by_the_next_run(hub, tiny, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's own tries
    hub.repos["test/cut"] = checkpoint()
    hub.cut.add("test/cut/model.safetensors")
    with pytest.raises(SetupError, match="run the same command again"):
        Entailment(model="test/cut").vote(CASE)
    hub.cut.clear()
    [whole] = scores(tiny, (CASE.context, CASE.output))
    assert Entailment(model="test/cut").vote(CASE).score == round(whole, 4)


def test_an_interrupted_conversion_needs_no_second_download(hub, monkeypatch):
    def interrupt(file):
        raise KeyboardInterrupt

    hub.repos["test/stopped"] = checkpoint()
    with monkeypatch.context() as patch:
        patch.setattr("jurygraph.models.local.hub.flush", interrupt)
        with pytest.raises(KeyboardInterrupt):
            Entailment(model="test/stopped").prepare()
    assert Entailment(model="test/stopped").vote(CASE).score is not None
    assert hub.sent.count("test/stopped/model.safetensors") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bart"}, "its model_type is 'bart'"),
        ({"pos_att_type": ["c2p"]}, "its pos_att_type"),
        ({"conv_kernel_size": 3}, "its conv_kernel_size"),
        ({"id2label": {"0": "negative", "1": "positive"}}, "no label 'entailment'"),
    ],
)
def test_another_kind_of_model_is_refused_before_its_weights_are_fetched(hub, change, message):
    repo = f"test/{next(iter(change))}"
    hub.repos[repo] = checkpoint(**change)
    with pytest.raises(SetupError, match=message):
        Entailment(model=repo).vote(CASE)
    assert f"{repo}/model.safetensors" not in hub.sent


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test/unknown", "isn't on the Hugging Face hub"),
        ("../up", "no model's folder"),
        (".", "has no"),
    ],
)
def test_a_bad_name_is_a_setup_error(hub, name, message):
    with pytest.raises(SetupError, match=message):
        Entailment(model=name).vote(CASE)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", lambda body: body[:-4000]),
        ("model.safetensors", lambda body: body[:-9000] + b"\xff" * 9000),
        ("config.json", lambda body: b"[]"),
        ("tokenizer.json", lambda body: body[:-9]),
    ],
)
def test_a_damaged_file_is_a_setup_error(hub, tmp_path, name, damage):
    files = checkpoint()
    with pytest.raises(SetupError, match="damaged"):
        Entailment(model=save(tmp_path, files | {name: damage(files[name])})).vote(CASE)


def test_a_missing_extra_is_named_before_any_download_or_call(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    asked = []
    jury = Jury([lambda case: asked.append(case), Entailment(model="test/never")])
    with pytest.raises(SetupError, match=r'pip install "\.\[local\]"'):
        evaluate(jury, [CASE])
    assert asked == [name for name in hub.sent if "never" in name] == []


def test_other_files_in_a_folder_are_another_model(hub, tmp_path):
    old = Entailment(model=save(tmp_path / "mine", checkpoint()))
    before = old.vote(CASE).score
    assert before == Entailment(model="test/tiny").vote(CASE).score
    save(tmp_path / "mine", checkpoint(seed=1))
    os.utime(tmp_path / "mine/model.safetensors", (1, 1))
    new = Entailment(model=tmp_path / "mine")
    assert new.fingerprint() != old.fingerprint()
    assert new.vote(CASE).score != before


def test_the_label_is_found_by_its_name(hub, tiny):
    hub.repos["test/swapped"] = checkpoint(id2label={"0": "other", "1": "ENTAILMENT"})
    pair = ("we open", "at nine")
    assert scores(classifier.load("test/swapped"), pair)[0] == pytest.approx(
        1 - scores(tiny, pair)[0]
    )


def test_a_batch_gives_what_its_texts_give_alone(tiny, monkeypatch):
    pairs = [("we open " * size, "at nine") for size in (1, 9, 20, 3)]
    alone = [scores(tiny, pair)[0] for pair in pairs]
    sizes, run = [], tiny._run
    monkeypatch.setattr(tiny, "_run", lambda texts: sizes.append(len(texts)) or run(texts))
    assert scores(tiny, *pairs) == pytest.approx(alone, abs=1e-5)
    assert (sizes, len(set(alone))) == ([4], 4)


def test_a_written_control_token_is_no_control_token(tiny):
    written, unknown = scores(tiny, ("we [SEP] open", "at [CLS]"), ("we zzz open", "at zzz"))
    assert written == pytest.approx(unknown, abs=1e-6)


def test_a_text_that_does_not_fit_is_never_cut(tiny):
    assert scores(tiny, ("we open", "at nine " * 300)) == [None]
    assert len(tiny._ids("at nine " * 300)) == 600


def test_the_event_loop_goes_on_while_the_model_loads(hub, monkeypatch):
    beat, load = threading.Event(), classifier.load
    monkeypatch.setattr(classifier, "load", lambda model: beat.wait(30) and load(model))

    async def vote():
        asyncio.get_running_loop().call_later(0.05, beat.set)
        return await Entailment(model="test/tiny").avote(CASE)

    assert asyncio.run(vote()).score is not None


def test_a_forked_child_has_a_classifier_of_its_own(tiny):
    code = """
import os
from jurygraph.judges import Entailment
vote = lambda: Entailment(model="test/tiny").vote({"context": "we", "output": "we open at nine"})
score = vote().score
if os.fork():
    print(os.wait()[1])
else:
    os._exit(vote().score != score)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "0\n")


def test_check_loads_a_classifier_but_downloads_it_only_when_told_to(hub, cli):
    hub.repos["test/checked"] = checkpoint()
    Path("jury.yaml").write_text("{type: entailment, model: test/checked}")
    code, out, _ = cli("check", "jury.yaml")
    assert (code, "--download" in out) == (3, True)
    assert cli("check", "jury.yaml", "--download")[0] == 0
    code, out, _ = cli("check", "jury.yaml", "--json")
    assert (code, json.loads(out)["classifiers"]["test/checked"]["status"]) == (0, "ok")
