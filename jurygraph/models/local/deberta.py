"""Turn a DeBERTa-v3 classifier in safetensors into the ONNX graph that onnxruntime runs.

The graph takes `ids` and `padding`, each of a batch of texts, and `distances`, which says for two
positions which row of the position embeddings stands for their distance. It gives `chances`.
"""

import json
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from tqdm import tqdm

from jurygraph.core.errors import SetupError
from jurygraph.models.local.convert import values_of

Floats = NDArray[np.float32]

_LIKE_V3 = {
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
}
_PAGE = 1 << 16  # onnxruntime maps a tensor that starts on a page, and copies any other


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """The model's settings. One that would be converted to nonsense is refused."""
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    odd = [key for key, value in _LIKE_V3.items() if config.get(key) != value]
    if not all(kind in (config.get("pos_att_type") or ()) for kind in ("c2p", "p2c")):
        odd.append("pos_att_type")
    if config.get("conv_kernel_size"):
        odd.append("conv_kernel_size")
    if odd:
        raise SetupError(
            f"{name} can't be converted: its {odd[0]} is {config.get(odd[0])!r}. "
            "Name a DeBERTa-v3 classifier."
        )
    if "entailment" not in _labels(config):
        raise SetupError(
            f"{name} has no label 'entailment', only {', '.join(_labels(config)) or 'none':.80}. "
            "Name a model that was trained for natural language inference."
        )
    return config


def _labels(config: dict[str, Any]) -> dict[str, int]:
    return {label.lower(): int(at) for at, label in config.get("id2label", {}).items()}


def convert(source: Path, target: Path, name: str) -> None:
    """Write `model.onnx` and its `weights` into `target`, holding one tensor at a time."""
    config = read_config(source, name)
    with (target / "weights").open("wb") as weights:
        graph = _Graph(source, config, weights)
        text = graph.embeddings()
        layers = range(config["num_hidden_layers"])
        for layer in tqdm(layers, desc="Converting", unit=" layers", disable=None):
            text = graph.layer(text, f"deberta.encoder.layer.{layer}", is_last=layer == layers[-1])
        (target / "model.onnx").write_bytes(graph.finish(text))


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, source: Path, config: dict[str, Any], weights: BinaryIO) -> None:
        files = sorted(source.glob("model*.safetensors"))
        self._stored = {k: v for file in files for k, v in SafetensorsLocal(file).tensors.items()}
        self._config, self._weights = config, weights
        self._heads = config["num_attention_heads"]
        self._nodes: list[NodeProto] = []
        self._tensors: list[TensorProto] = []

        rows = self._read("deberta.encoder.rel_embeddings.weight")
        rows = rows - rows.mean(-1, keepdims=True)
        rows /= np.sqrt(rows.var(-1, keepdims=True) + config["layer_norm_eps"])
        gain, bias = self._pair("deberta.encoder.LayerNorm")
        self._positions = rows * gain + bias

        # A short text needs few of the rows.
        every = self._op("Reshape", "distances", self._constant([-1]))
        self._first_row = self._op("ReduceMin", every)
        self._end_row = self._op("Add", self._op("ReduceMax", every), self._constant(1))
        self._distances = self._op("Sub", "distances", self._first_row)

    def embeddings(self) -> str:
        table = self._keep(self._read("deberta.embeddings.word_embeddings.weight"))
        return self._norm(self._op("Gather", table, "ids"), "deberta.embeddings")

    def layer(self, text: str, at: str, *, is_last: bool) -> str:
        heard = self._attention(text, at)
        if is_last:  # the classifier reads only the first position
            text, heard = (self._op("Gather", x, self._constant(0), axis=1) for x in (text, heard))
        heard = self._dense(heard, f"{at}.attention.output.dense")
        text = self._norm(self._op("Add", heard, text), f"{at}.attention.output")
        wide = self._op("Gelu", self._dense(text, f"{at}.intermediate.dense"))
        narrow = self._dense(wide, f"{at}.output.dense")
        return self._norm(self._op("Add", narrow, text), f"{at}.output")

    def finish(self, text: str) -> bytes:
        pooled = self._op("Gelu", self._dense(text, "pooler.dense"))
        chances = self._op("Softmax", self._dense(pooled, "classifier"))
        entailment = self._constant(_labels(self._config)["entailment"])
        self._nodes.append(helper.make_node("Gather", [chances, entailment], ["chances"], axis=1))
        port, whole, real = helper.make_tensor_value_info, TensorProto.INT64, TensorProto.FLOAT
        given = [
            port("ids", whole, ["batch", "length"]),
            port("padding", real, ["batch", 1, 1, "length"]),
            port("distances", whole, ["batch", self._heads, "length", "length"]),
        ]
        made = [port("chances", real, ["batch"])]
        graph = helper.make_graph(self._nodes, "deberta", given, made, self._tensors)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        return bytes(model.SerializeToString())

    def _attention(self, text: str, at: str) -> str:
        """Words attend to words, words to distances, and distances to words."""
        names = [f"{at}.attention.self.{part}_proj" for part in ("query", "key", "value")]
        query, key, value = (self._by_head(self._dense(text, name)) for name in names)
        to_words = self._op("MatMul", query, self._op("Transpose", key, perm=[0, 1, 3, 2]))
        to_distances = self._at_distances(query, names[1], perm=[0, 1, 2, 3])
        from_distances = self._at_distances(key, names[0], perm=[0, 1, 3, 2])
        scores = self._op("Sum", to_words, to_distances, from_distances)
        scale = np.float32(1 / math.sqrt(3 * self._config["hidden_size"] / self._heads))
        scores = self._op("Add", self._op("Mul", scores, self._constant(scale)), "padding")
        heard = self._op("MatMul", self._op("Softmax", scores), value)
        heard = self._op("Transpose", heard, perm=[0, 2, 1, 3])
        return self._op("Reshape", heard, self._constant([0, 0, -1]))

    def _at_distances(self, words: str, projection: str, perm: list[int]) -> str:
        # The projected positions are the same for every text, and would take most of the time.
        weight, bias = self._pair(projection)
        projected = (self._positions @ weight.T + bias).T
        by_head = projected.reshape(self._heads, -1, len(self._positions))
        needed = self._op(
            "Slice", self._keep(by_head), self._first_row, self._end_row, self._constant([2])
        )
        each = self._op("MatMul", words, needed)
        distances = self._op("Transpose", self._distances, perm=perm)
        return self._op("Transpose", self._op("GatherElements", each, distances, axis=3), perm=perm)

    def _by_head(self, text: str) -> str:
        split = self._op("Reshape", text, self._constant([0, 0, self._heads, -1]))
        return self._op("Transpose", split, perm=[0, 2, 1, 3])

    def _dense(self, text: str, name: str) -> str:
        weight, bias = self._pair(name)
        return self._op("Add", self._op("MatMul", text, self._keep(weight.T)), self._constant(bias))

    def _norm(self, text: str, at: str) -> str:
        gain, bias = map(self._constant, self._pair(f"{at}.LayerNorm"))
        epsilon = self._config["layer_norm_eps"]
        return self._op("LayerNormalization", text, gain, bias, epsilon=epsilon)

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        result = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"tensor{len(self._tensors)}"
        self._tensors.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _keep(self, values: Floats) -> str:
        """A large constant, which goes straight to the file of weights."""
        start = self._weights.seek(math.ceil(self._weights.tell() / _PAGE) * _PAGE)
        self._weights.write(np.ascontiguousarray(values, "<f4").data)
        tensor = TensorProto(
            name=f"tensor{len(self._tensors)}",
            dims=values.shape,
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": "weights", "offset": start, "length": values.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._tensors.append(tensor)
        return tensor.name

    def _pair(self, name: str) -> tuple[Floats, Floats]:
        return self._read(f"{name}.weight"), self._read(f"{name}.bias")

    def _read(self, name: str) -> Floats:
        return values_of(self._stored[name])
