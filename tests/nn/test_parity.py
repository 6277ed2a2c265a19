"""The Flax networks and the tokenizer, against Hugging Face's on real weights."""

import shutil

import jax
import numpy as np
import pytest

from dsi_t5x import DsiError
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.models.choice import create_model
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.tokenizer import Tokenizer
from tests import dummies
from tests.dummies import resolve

try:
    import torch
    import transformers
except ImportError:
    pytestmark = pytest.mark.skip(reason="the peer extra is not installed")

# The long text reaches the last bucket of relative positions.
TEXTS = ["Where is the café?", "The river runs past the old mill, and on to the sea. " * 12]


TABLE = DocidTable.from_docids(["a"], ["7"])


def load_t5(name, *bindings):
    settings = resolve("paper", name, ["Tasks.indexing_method = 'bidirectional'", *bindings])
    model = create_model(settings, Tokenizer.from_pretrained(str(name)))
    return model, model.first_weights(model.read_pretrained(), TABLE, seed=0)


def both_logits(model, params, theirs, inputs, decoder_inputs):
    ours = jax.jit(model.network(TABLE.trie).apply)({"params": params}, inputs, decoder_inputs)
    with torch.no_grad():
        expected = theirs(
            input_ids=torch.tensor(inputs),
            attention_mask=torch.tensor(inputs != 0),
            decoder_input_ids=torch.tensor(decoder_inputs),
        ).logits
    return np.asarray(ours), expected.numpy()


# With few targets, attention reads the inputs as they are. With many, it projects them first.
@pytest.mark.parametrize(
    ("model", "targets"), [("google-t5/t5-small", 2), ("google/flan-t5-small", 60)]
)
def test_t5_gives_hugging_faces_logits(model, targets):
    their_tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    inputs = their_tokenizer(TEXTS, padding=True, return_tensors="np").input_ids
    decoder_inputs = np.pad(inputs[:, :targets], ((0, 0), (1, 0)))
    seven = their_tokenizer("7", add_special_tokens=False).input_ids
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(model).eval()
    ours, expected = both_logits(*load_t5(model), theirs, inputs, decoder_inputs)
    np.testing.assert_allclose(ours[..., :-2], expected, atol=2e-3)
    # The docid token "7" starts out as T5's own "7".
    np.testing.assert_allclose(ours[..., -1:], expected[..., seven], atol=2e-3)


@pytest.fixture(
    params=[("T5", "relu", True), ("T5", "gated-gelu", False), ("MT5", "gated-gelu", False)],
    ids=["1.0", "1.1", "mT5"],
)
def saved_t5(request, tmp_path):
    """A small T5 in a folder, in several files of bfloat16, and the same model in PyTorch."""
    torch.manual_seed(0)
    kind, feed_forward, tied = request.param
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=dummies.VOCAB_SIZE, d_model=16, d_kv=4, d_ff=32, num_heads=2,
        num_layers=2, num_decoder_layers=1,
        feed_forward_proj=feed_forward, tie_word_embeddings=tied, decoder_start_token_id=0,
    )  # fmt: skip
    model = getattr(transformers, f"{kind}ForConditionalGeneration")(config).bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="5KB")
    shutil.copy(dummies.folder() / "tokenizer.json", tmp_path)
    return tmp_path, model.float().eval()


def test_t5_loads_from_a_folder_and_gives_hugging_faces_loss(saved_t5):
    folder, theirs = saved_t5
    model, params = load_t5(folder)
    inputs, targets = np.array([[5, 9, 1], [7, 1, 0]]), np.array([[4, 1, 0], [8, 6, 1]])
    batch = {
        "encoder_input_tokens": inputs,
        "decoder_input_tokens": np.array([[0, 4, 1], [0, 8, 6]]),
        "decoder_target_tokens": targets,
        "decoder_loss_weights": (targets != 0).astype(int),
    }
    ours, expected = both_logits(model, params, theirs, inputs, batch["decoder_input_tokens"])
    np.testing.assert_allclose(ours[..., :-2], expected, atol=1e-4)
    loss = torch.nn.functional.cross_entropy(
        torch.tensor(ours).flatten(0, 1), torch.tensor(targets).flatten(), ignore_index=0
    )
    assert model.loss(params, TABLE.trie, batch, None) == pytest.approx(loss.item(), abs=1e-5)


def test_sizes_that_the_weights_do_not_have_are_refused(saved_t5):
    with pytest.raises(DsiError, match=r"of shape \(16, 64\), and model .* has shape \(16, 32\)"):
        load_t5(saved_t5[0], "T5Config.mlp_dim = 64")


def mean_pooled(model, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    inputs = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(model)(**inputs).last_hidden_state
    return torch.nn.functional.normalize((states * inputs.attention_mask[..., None]).sum(1)).numpy()


@pytest.mark.parametrize(
    "model",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        pytest.param("google-bert/bert-base-uncased", marks=pytest.mark.slow),
    ],
)
def test_bert_gives_hugging_faces_embeddings(model):
    texts = [*TEXTS, "", TEXTS[1] * 3]
    np.testing.assert_allclose(
        Embedder.from_pretrained(model).embed(texts), mean_pooled(model, texts), atol=1e-5
    )


def test_the_tokenizer_gives_hugging_faces_ids(tokenizer):
    theirs = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    expected = theirs([f"query: {text}" for text in TEXTS], truncation=True, max_length=35)
    prompt = len(tokenizer.encode_prompt("query:"))
    assert tokenizer.frame("query:", tokenizer.encode(TEXTS), 34 - prompt) == expected.input_ids
