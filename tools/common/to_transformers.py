"""An index's T5 as a model that Transformers loads, with the same probabilities.

Our softmax spans the docid tokens alone, where Transformers' spans the whole vocabulary and has no
bias to hide the rest with. So the model gets one more dimension, which holds a tiny constant that
no layer reads or writes. The output rows of the hidden tokens have a huge negative weight for it.
"""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
import tokenizers
from flax import traverse_util

from dsi_t5x.app.corpus.docid_files import write_docid_table
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.errors import DsiError
from dsi_t5x.nn import t5_weights
from dsi_t5x.nn.params import Tensors
from dsi_t5x.nn.tokenizer import EOS
from dsi_t5x.settings import Settings, T5Config

_CONSTANT, _HIDING = 1e-4, -1e13
_WRITE_THE_STATE = ("out/kernel", "wo/kernel")


def write_model(stored: StoredIndex, out: Path) -> None:
    settings, table = stored.manifest.settings, stored.table
    if settings.architecture.name not in (None, "t5") or not stored.manifest.training:
        raise DsiError(f"{stored.location} holds no trained T5 with a trie, as paper or qg makes")
    ours = traverse_util.flatten_dict(stored.read_weights(), sep="/")
    ours = {name: np.asarray(tensor, np.float32) for name, tensor in ours.items()}
    end = table.vocabulary.index("</s>") if settings.docids.as_text else END
    tensors = _stacks(ours, settings.network) | _tables(ours, stored, end)
    arrays = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(arrays, out / "model.safetensors", {"format": "pt"})

    names = [f"<docid_{number}>" for number in range(len(table.vocabulary))]
    tokenizer = tokenizers.Tokenizer.from_file(str(stored.tokenizer.path))
    tokenizer.add_tokens([tokenizers.AddedToken(name, normalized=False) for name in names])
    tokenizer.save(str(out / "tokenizer.json"))
    docids = ([names[t] for t in table.tokens[row] if t not in (END, end)] for row in table.live)
    ids = [table.ids[row] for row in table.live]
    write_docid_table(DocidTable.from_docids(ids, docids), out / "docids.tsv")
    for name, content in _configs(settings, len(tensors["shared.weight"]), table.depth).items():
        (out / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _stacks(ours: Tensors, config: T5Config) -> dict[str, np.ndarray]:
    theirs = {}
    for name, module in t5_weights.their_names(config).items():
        if (tensor := ours.get(name)) is None:
            continue
        if name.endswith("scale"):  # A norm's mean is now over one more dimension.
            tensor = np.append(tensor * np.sqrt(config.emb_dim / (config.emb_dim + 1)), 1)
        elif name.endswith("kernel"):
            is_output = name.endswith(_WRITE_THE_STATE)
            tensor = np.pad(tensor, ((0, int(not is_output)), (0, int(is_output))))
        theirs[f"{module}.weight"] = tensor.T
    return theirs


def _tables(ours: Tensors, stored: StoredIndex, end: int) -> dict[str, np.ndarray]:
    """Docid tokens follow the tokenizer's last. The output of `end` changes places with `</s>`."""
    settings, count = stored.manifest.settings, len(stored.table.vocabulary)
    config, first = settings.network, stored.tokenizer.size
    joined = lambda text, docids: np.concatenate([text[:first], docids[:count], text[first:]])
    inputs = joined(ours["token_embedder/embedding"], ours["docid_embedder/embedding"])
    outputs = inputs * config.emb_dim**-0.5
    if not config.logits_via_embedding:
        text = ours.get("logits_dense/kernel", ours["token_embedder/embedding"].T).T
        outputs = joined(text, ours["docid_logits/embedding"])
    is_hidden = joined(
        ours.get("output_mask", np.full(config.vocab_size, not settings.tasks.writes_text)),
        (np.arange(count) == END) * settings.docids.as_text,
    )
    outputs = np.column_stack([outputs, _HIDING * is_hidden])
    outputs[[EOS, first + end]] = outputs[[first + end, EOS]]
    inputs = np.column_stack([inputs, np.full(len(inputs), _CONSTANT)])
    return {"shared.weight": inputs, "lm_head.weight": outputs} | {
        f"{stack}.embed_tokens.weight": inputs for stack in ("encoder", "decoder")
    }


def _configs(settings: Settings, vocab_size: int, depth: int) -> dict[str, dict[str, object]]:
    dim, beams = settings.network.emb_dim, settings.decoding.beam_size or 10
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": EOS}
    return {
        "config": t5_weights.their_sizes(settings.network)
        | ids
        | {
            "model_type": "t5",
            "architectures": ["T5ForConditionalGeneration"],
            "vocab_size": vocab_size,
            "d_model": dim + 1,
            "layer_norm_epsilon": 1e-6 * dim / (dim + 1),
            "dropout_rate": settings.network.dropout_rate,
            "tie_word_embeddings": False,
        },
        "generation_config": {
            **ids,
            "num_beams": beams,
            "num_return_sequences": beams,
            "max_new_tokens": depth,
            "length_penalty": 0.0,
        },
        "tokenizer_config": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": "<pad>",
            "eos_token": "</s>",
            "unk_token": "<unk>",
            "model_input_names": ["input_ids", "attention_mask"],
        },
    }
