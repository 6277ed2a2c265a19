"""Makes the small indexes that later releases must open: python -m tests.stored.make version-N

Run it once for each new format version, and never again for an old one.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import tokenizers

from dsi_t5x import Index
from tests.conftest import TRAIN
from tests.dummies import TOPICS

STORED = Path(__file__).parent
QUERY = "lava and ash erupt"
KEPT = "id", "docid", "score", "title", "text"
LONG = " ".join([TOPICS["volcano"]] * 5)


def tokenizer(folder, specials):
    words = sorted({w for text in TOPICS.values() for w in text.lower().rstrip(".").split()})
    vocabulary = {word: i for i, word in enumerate([*specials, *words])}
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, specials[2]))
    made.normalizer = tokenizers.normalizers.Lowercase()
    made.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    made.add_special_tokens(specials)
    folder.mkdir(exist_ok=True)
    made.save(str(folder / "tokenizer.json"))
    return len(vocabulary)


def small_encoder(folder):
    """Saves a BERT with random weights, and returns its folder."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=tokenizer(folder, ["[PAD]", "[SEP]", "[UNK]"]),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=128,
    )
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def small_pag(folder):
    """With passages so short that the longest document has several."""
    gin = ["Codes.size = 4", "Codes.grid_positions = 8", "Encoder.max_length = 32"]
    return {"recipe": "pag", "model": small_encoder(folder), "gin": gin}


def small_t5(folder):
    size = tokenizer(folder, ["<pad>", "</s>", "<unk>"])
    sizes = {"vocab_size": size, "emb_dim": 16, "head_dim": 4, "mlp_dim": 16}
    gin = [f"T5Config.{name} = {size}" for name, size in sizes.items()]
    return {"model": "tiny", "docids": "naive", "gin": [*gin, f"Pretrained.tokenizer = '{folder}'"]}


def small_terms(folder):
    return {"recipe": "terms", "model": "tiny", "gin": small_t5(folder)["gin"]}


if __name__ == "__main__":
    (version := STORED.resolve() / sys.argv[1]).mkdir()
    makers = {"pag": small_pag, "paper": small_t5, "terms": small_terms}
    expected = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # The manifests then name no folder of this machine.
        for recipe, options in makers.items():
            index = Index.build(
                TOPICS | {"volcano": LONG, "removed": "Packed snow turns to ash."},
                version / recipe,
                queries={name: text for name, (text, _) in TRAIN.items()},
                qrels=[(name, answer) for name, (_, answer) in TRAIN.items()],
                steps=200,
                **options(Path(f"{recipe}-model")),
            )
            index.remove("removed")
            expected[recipe] = [
                {n: getattr(hit, n) for n in KEPT} for hit in index.search(QUERY, k=20)
            ]
            (version / recipe / ".dsi-lock").unlink(missing_ok=True)
    (version / "hits.json").write_text(json.dumps(expected, indent=1) + "\n")
