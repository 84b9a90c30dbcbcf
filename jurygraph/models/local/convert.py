"""Turn a Llama-style checkpoint in safetensors into the GGUF file that llama.cpp runs."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

from jurygraph.core.errors import SetupError

_Type = gguf.GGMLQuantizationType
_STORED = {"BF16": _Type.BF16, "F16": _Type.F16, "F32": _Type.F32}
_SMALL = 10**9  # weights; under this, four bits cost a model too much and save little


def describe(folder: Path, name: str) -> gguf.GGUFWriter:
    """A writer that holds the model's settings and vocabulary.

    It reads only the small files, so a model that we can't convert is refused before its weights
    are downloaded.
    """
    try:
        config, tokenizer = _read(folder / "config.json"), _read(folder / "tokenizer.json")
        if obstacle := _obstacle(config, tokenizer):
            raise SetupError(
                f"{name} can't be converted: {obstacle}. Only models built like SmolLM2 can be. "
                "Name a GGUF file of it instead: local:owner/repo/file.gguf"
            )
        writer = gguf.GGUFWriter(None, "llama")
        writer.add_name(name)
        _add_shape(writer, config)
        _add_vocabulary(writer, folder, config, tokenizer)
    except (OSError, ValueError, KeyError) as error:
        raise SetupError(
            f"{name} can't be converted: its settings or tokenizer can't be read ({error!r}). "
            "For a GGUF file on the hub, name the file: local:owner/repo/file.gguf"
        ) from error
    return writer


def convert(folder: Path, target: Path, name: str) -> None:
    """Write the checkpoint in `folder` to `target`, holding one tensor in memory at a time."""
    writer, config = describe(folder, name), _read(folder / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob("model*.safetensors")):
        for key, tensor in SafetensorsLocal(file).tensors.items():
            if key.endswith(".inv_freq"):  # llama.cpp computes these itself
                continue
            renamed = names.get_name(key, try_suffixes=(".weight", ".bias"))
            if renamed is None or tensor.dtype not in _STORED:
                raise SetupError(f"{name} can't be converted: unknown {tensor.dtype} tensor {key}.")
            tensors[renamed] = tensor

    small = sum(int(np.prod(tensor.shape)) for tensor in tensors.values()) < _SMALL
    types = {key: _type(key, tensor.shape, small) for key, tensor in tensors.items()}
    for key, tensor in tensors.items():
        size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, types[key])))
        writer.add_tensor_info(key, tensor.shape, np.dtype(np.float32), size, types[key])

    heads = {"attn_q": config["num_attention_heads"], "attn_k": _kv_heads(config)}
    try:
        writer.write_header_to_file(target)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for key, tensor in tqdm(tensors.items(), desc="Converting", unit=" tensors", disable=None):
            values = values_of(tensor)
            if count := heads.get(key.split(".")[-2]):
                # The hub keeps each head's rotary pairs as two halves; llama.cpp interleaves them.
                halves = values.reshape(count, 2, -1, *values.shape[1:])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            writer.write_tensor_data(gguf.quantize(values, types[key]))
    finally:
        writer.close()


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))


def _obstacle(config: dict[str, Any], tokenizer: dict[str, Any]) -> str | None:
    """What would make the converted model talk nonsense, if anything."""
    if config.get("model_type") != "llama":
        return f"its architecture is {config.get('model_type')!r}"
    if config.get("rope_scaling") or _rope(config).get("rope_type", "default") != "default":
        return "it scales its rotary positions"
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        return "its tokenizer splits text in another way"
    return None


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_parameters") or config


def _kv_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_kv_heads(config))
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(_rope(config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    kind = gguf.TokenType
    tokens = [(f"[PAD{i}]", kind.UNUSED) for i in range(config["vocab_size"])]
    for text, i in tokenizer["model"]["vocab"].items():
        tokens[i] = (text, kind.NORMAL)
    for added in tokenizer["added_tokens"]:
        role = kind.CONTROL if added["special"] else kind.USER_DEFINED
        tokens[added["id"]] = (added["content"], role)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([role for _, role in tokens])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False  # the chat template opens the text itself
    special.add_to_gguf(writer, quiet=True)


def _type(key: str, shape: tuple[int, ...], small: bool) -> gguf.GGMLQuantizationType:
    if len(shape) == 1 or shape[-1] % 32:  # quantised rows come in blocks of 32
        return _Type.F32
    # The embeddings pick every output token, and suffer most from coarse rounding.
    return _Type.Q8_0 if small or not key.startswith("blk.") else _Type.Q4_0


def values_of(tensor: LocalTensor) -> NDArray[np.float32]:
    raw = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    return gguf.dequantize(raw, _STORED[tensor.dtype])
