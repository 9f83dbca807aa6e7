"""Real llama.cpp for tests: the default model, and a tiny one with random weights.

The default model is downloaded once into the user's cache. The tiny one answers in
milliseconds and knows nothing, so anything well-formed that it says is the work of a constraint.
"""

import asyncio
import json
import os
from pathlib import Path

import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from batonpass import UserError
from batonpass.models.local import LocalModel
from batonpass.models.local import llama_server as server

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def start_or_skip(model: LocalModel) -> server.Address:
    try:
        return asyncio.run(server.start(model.source, model.context_tokens))
    except UserError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def llama() -> server.Address:
    """The server of the model "local". It speaks Responses, Chat and Messages under /v1."""
    return start_or_skip(LocalModel())


def write_tiny_model(folder: Path, chat_template: str = CHATML, **changes) -> Path:
    """A one-layer Llama, as Transformers would save it. `changes` go into its config."""
    folder.mkdir(parents=True, exist_ok=True)
    tokens = [*bytes_to_unicode().values(), "ab", "<|im_start|>", "<|im_end|>"]
    config = {
        "model_type": "llama",
        "hidden_size": 32,
        "intermediate_size": 32,
        "max_position_embeddings": 8192,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "rms_norm_eps": 1e-5,
        "vocab_size": len(tokens),
    }
    tokenizer = {
        "model": {"vocab": {text: i for i, text in enumerate(tokens)}, "merges": ["a b"]},
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [
            {"id": tokens.index(text), "content": text, "special": True} for text in tokens[-2:]
        ],
    }
    usage = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "chat_template": chat_template}
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(usage))
    (folder / "model.safetensors").write_bytes(_random_weights(len(tokens)))
    return folder


def _random_weights(vocabulary: int) -> bytes:
    layer = "model.layers.0"
    shapes = {
        "model.embed_tokens": [vocabulary, 32],
        "model.norm": [32],
        **{f"{layer}.{name}_layernorm": [32] for name in ("input", "post_attention")},
        **{f"{layer}.self_attn.{name}_proj": [32, 32] for name in "qkvo"},
        **{f"{layer}.mlp.{name}_proj": [32, 32] for name in ("gate", "up", "down")},
    }
    random = np.random.default_rng(0)
    header, data = {}, b""
    for name, shape in shapes.items():
        start = len(data)
        data += random.normal(size=shape).astype("<f4").tobytes()
        offsets = [start, len(data)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
