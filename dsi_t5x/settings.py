"""Every setting of a run, as plain data. Each class is a name that gin can bind."""

import dataclasses
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

MAX_K = 1_000

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clustering:
    """How semantic docids are made: `k` clusters a split, until `c` documents or fewer remain."""

    k: Annotated[int, Field(ge=2)] = 10
    c: PositiveInt = 100
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tasks:
    """What the indexing and retrieval examples look like, and how they are mixed."""

    indexing_method: Literal[
        "inputs2targets", "targets2inputs", "bidirectional", "span_corruption"
    ] = "inputs2targets"
    representation: Literal["direct", "set", "inverted"] = "direct"
    document_length: PositiveInt = 32
    query_length: PositiveInt = 32
    document_prompt: str = "document:"
    docid_prompt: str = "docid:"
    query_prompt: str = "query:"
    indexing_rate: Positive = 32
    retrieval_rate: NonNegative = 1

    @property
    def writes_text(self) -> bool:
        """Whether some targets hold text, and not docids alone."""
        return self.indexing_method != "inputs2targets"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Where training starts: a T5 on the Hugging Face hub or in a folder, or a T5X checkpoint.

    With no `weights` they are random. With no `tokenizer`, it is the one beside the weights.
    """

    weights: str | None = "google-t5/t5-small"
    tokenizer: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config:
    """The network's size, under T5X's names. The defaults are T5 1.0 Small."""

    vocab_size: PositiveInt = 32_128
    emb_dim: PositiveInt = 512
    num_heads: PositiveInt = 8
    head_dim: PositiveInt = 64
    mlp_dim: PositiveInt = 2_048
    num_encoder_layers: PositiveInt = 6
    num_decoder_layers: PositiveInt = 6
    mlp_activations: Annotated[
        tuple[Literal["relu", "gelu", "linear"], ...], Field(min_length=1)
    ] = ("relu",)
    logits_via_embedding: bool = True
    relative_buckets: Annotated[int, Field(ge=4)] = 32
    relative_max_distance: PositiveInt = 128
    dropout_rate: Share = 0.1
    dtype: Literal["float32", "bfloat16"] = "float32"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """The one-machine loop. With no `batch_size`, one is chosen to suit the machine.

    The learning rate rises over the first `warmup` share of the run, then falls to zero. A run
    given neither steps nor minutes indexes each document `epochs` times, in `min_steps` or more.
    """

    batch_size: PositiveInt | None = None
    learning_rate: Positive = 1e-2
    warmup: Share = 0.05
    epochs: PositiveInt = 50
    min_steps: NonNegativeInt = 100
    checkpoint_minutes: NonNegative = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    """Beam search. A search for more than `beam_size` hits widens the beam to match."""

    beam_size: Annotated[int, Field(ge=1, le=MAX_K)] = 10
    constrained: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """All of the above, as a recipe resolves to and as the manifest stores them."""

    clustering: Clustering
    tasks: Tasks
    pretrained: Pretrained
    network: T5Config
    training: Training
    decoding: Decoding


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    """Where and how T5X runs. `gin/runs/defaults.gin` binds these to macros, and describes them."""

    recipe: str
    data_dir: str
    model_dir: str
    mixture: str
    cache_dir: str | None
    use_cache: bool
    split: str
    queries: str | None
    checkpoint: str | None
    batch_size: PositiveInt
    steps: PositiveInt
    seed: NonNegativeInt


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pod:
    """A TPU slice, by gcloud's name for it, and the block of its chips that shares one model."""

    slice: str | None = None
    model_parallel_submesh: tuple[PositiveInt, ...] | None = None
