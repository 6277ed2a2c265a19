"""Small models with random weights and a tokenizer of their own, which need no download."""

import atexit
import json
import os
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import tokenizers

from dsi_t5x import Index, recipes
from dsi_t5x.models.choice import create_model
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.pretrained import complete
from dsi_t5x.settings import Settings

TOPICS = {
    "volcano": "Lava and ash erupt from the crater when pressure builds below.",
    "violin": "A bow drawn over four strings makes the wooden body sing.",
    "bread": "Yeast makes dough rise before it is baked in a hot oven.",
    "glacier": "Packed snow turns to ice and creeps down the valley.",
    "chess": "Two players move pieces until one king is checkmated.",
    "honey bee": "Workers gather nectar from flowers and store it in the hive.",
    "lighthouse": "A rotating lamp warns ships of rocks along the coast.",
    "comet": "Its tail of dust and gas points away from the sun.",
    "coffee": "Roasted beans are ground and brewed with boiling water.",
    "bicycle": "Pedals drive a chain that turns the rear wheel.",
    "desert": "Little rain falls on the dunes, where camels travel.",
    "library": "Readers borrow books from the shelves and return them.",
}
VOCAB_SIZE = 320
_FOLDER = "DSI_DUMMY_MODEL"


def folder():
    """A BERT of one layer. Its tokenizer knows the topics' words, and spells out other ASCII.

    Child processes inherit the folder, since its path is among the settings of shared indexes.
    """
    if _FOLDER in os.environ:
        return Path(os.environ[_FOLDER])
    os.environ[_FOLDER] = tempfile.mkdtemp(prefix="dsi-dummy-")
    path = Path(os.environ[_FOLDER])
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    words = {w.strip(".,") for pair in TOPICS.items() for w in " ".join(pair).lower().split()}
    characters = string.ascii_lowercase + string.digits
    pieces = sorted({*words, *characters, *string.punctuation, *(f"##{c}" for c in characters)})
    specials = ["<pad>", "</s>", "<unk>"]
    vocabulary = {piece: i for i, piece in enumerate(specials + pieces)}
    made = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="<unk>"))
    made.normalizer = tokenizers.normalizers.Lowercase()
    made.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    made.add_special_tokens(specials)
    made.save(str(path / "tokenizer.json"))

    config = {"model_type": "bert", "vocab_size": VOCAB_SIZE, "max_position_embeddings": 128}
    config |= {"hidden_size": 16, "intermediate_size": 16}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    (path / "config.json").write_text(json.dumps(config))
    rng, tensors = np.random.default_rng(0), {}
    for name, rows in {"word": VOCAB_SIZE, "position": 128, "token_type": 2}.items():
        scale = 1 if name == "word" else 0.05
        tensors[f"embeddings.{name}_embeddings.weight"] = rng.normal(0, scale, (rows, 16))
    layer = "encoder.layer.0"
    attention = (f"attention.self.{name}" for name in ("query", "key", "value"))
    for name in (*attention, "attention.output.dense", "intermediate.dense", "output.dense"):
        tensors[f"{layer}.{name}.weight"] = rng.normal(0, 0.1, (16, 16))
        tensors[f"{layer}.{name}.bias"] = np.zeros(16)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        tensors |= {f"{name}.LayerNorm.weight": np.ones(16), f"{name}.LayerNorm.bias": np.zeros(16)}
    safetensors.numpy.save_file(tensors, path / "model.safetensors")
    return path


def t5_bindings():
    return [f"Pretrained.tokenizer = '{folder()}'", f"T5Config.vocab_size = {VOCAB_SIZE}"]


def build_t5(source, out, gin=(), **options):
    """`Index.build` with the `tiny` T5."""
    gin = [*t5_bindings(), *([gin] if isinstance(gin, str) else gin)]
    return Index.build(source, out, model="tiny", gin=gin, **options)


def build_pag(source, out, gin=(), recipe="pag", **options):
    """`Index.build` with passages of 64 tokens, and 20 positions of 4 codes."""
    sizes = ["Codes.size = 4", "Codes.grid_positions = 16", "Encoder.max_length = 64"]
    run = ["Decoding.beam_size = 32", "Training.batch_size = 8"]
    gin = [*sizes, *([] if options.get("prepare_only") else run), *gin]
    return Index.build(source, out, recipe=recipe, model=folder(), gin=gin, **options)


def t5_model(**sections):
    return create_model(Settings(**sections), Tokenizer.from_pretrained(str(folder())))


def resolve(recipe, model, bindings):
    return complete(recipes.read(recipe, model, bindings).bindings)


TIGER = ["Training.batch_size = 16", "Tasks.query_length = 4", "Tasks.length_buckets = 2"]


def write_letter(folder):
    """LETTER's two files, for a dozen items in a ring. The last two share a docid."""
    histories = {user: [(user + step) % 12 for step in range(6)] for user in range(24)}
    docids = {item: [f"<a_{min(item, 10) % 3}>", f"<b_{min(item, 10)}>"] for item in range(12)}
    for name, content in {"inter": histories, "index": docids}.items():
        (folder / f"Ring.{name}.json").write_text(json.dumps(content, indent=4))
    return folder / "Ring.inter.json", folder / "Ring.index.json"
