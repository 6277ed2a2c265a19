"""Every setting of a run, as plain data. Each class is a name that gin can bind."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from dsi_t5x import limits
from dsi_t5x.errors import DsiError

Bindings = Mapping[str, Mapping[str, Any]]
"""Some settings' values, by their section's name in `Settings` and then by their own."""
Section = TypeVar("Section")
Size = Annotated[int, Field(gt=0, le=limits.SIZE)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """Which model to use: by default `t5`. A model of your own is named `FILE.py:CLASS`."""

    name: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Docids:
    """The docids of a build that is given no `--docids`, and how a T5 writes a table's.

    `as_text` docids are in the T5's own tokens and then `</s>`, under a softmax over all of those.
    """

    default: str = "semantic"
    as_text: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clustering:
    """How semantic docids are made: `k` clusters a split, until `c` documents or fewer remain.

    A `balanced` tree has one depth, up to `k` clusters a split, and `c` documents in the average
    cluster.
    """

    k: Annotated[int, Field(ge=2)] = 10
    c: PositiveInt = 100
    balanced: bool = False
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tasks:
    """What the examples of each task look like, and how the tasks are mixed and batched."""

    queries: Literal["texts", "histories"] = "texts"
    indexing_method: Literal[
        "inputs2targets", "targets2inputs", "bidirectional", "span_corruption"
    ] = "inputs2targets"
    representation: Literal["direct", "set", "inverted"] = "direct"
    document_length: Size = 32
    query_length: Size = 32
    held_out_length: NonNegativeInt = 0
    document_prompt: str = "document:"
    docid_prompt: str = "docid:"
    query_prompt: str = "query:"
    indexing_rate: NonNegative = 32
    retrieval_rate: NonNegative = 1
    chunk_rate: NonNegative = 0
    generated_rate: NonNegative = 32
    length_buckets: Annotated[int, Field(ge=1, le=64)] = 1

    @property
    def reads_histories(self) -> bool:
        """Whether a query is a list of documents' ids, which the encoder reads as their docids."""
        return self.queries == "histories"

    @property
    def writes_text(self) -> bool:
        """Whether some targets hold text, and not docids alone."""
        return self.indexing_method != "inputs2targets"

    def rates(self, sizes: Mapping[str, int]) -> dict[str, float]:
        """Each task's rate in the mixture, which is zero for a task that has no records."""
        return {
            "indexing": self.indexing_rate,
            "retrieval": self.retrieval_rate * bool(sizes["retrieval"]),
            "chunks": self.chunk_rate,
            "generated": self.generated_rate * bool(sizes["generated"]),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Where training starts: a model on the Hugging Face hub or in a folder, or a T5X checkpoint.

    With no `weights` they are random. With no `tokenizer`, it is the one beside the weights.
    """

    weights: str | None = "google-t5/t5-small"
    tokenizer: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config:
    """A T5's size, under T5X's names, or that of pag's decoder. The default is T5 Small."""

    vocab_size: PositiveInt = 32_128
    emb_dim: Size = 512
    num_heads: Size = 8
    head_dim: Size = 64
    mlp_dim: Size = 2_048
    num_encoder_layers: Size = 6
    num_decoder_layers: NonNegativeInt = 6
    mlp_activations: Annotated[
        tuple[Literal["relu", "gelu", "linear"], ...], Field(min_length=1)
    ] = ("relu",)
    logits_via_embedding: bool = True
    relative_buckets: Annotated[int, Field(ge=4)] = 32
    relative_max_distance: Size = 128
    dropout_rate: Share = 0.1
    dtype: Literal["float32", "bfloat16"] = "float32"


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig:
    """A BERT's size, under Hugging Face's names."""

    vocab_size: PositiveInt
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    max_position_embeddings: Size = 512
    type_vocab_size: Size = 2
    layer_norm_eps: Positive = 1e-12


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoder:
    """A pretrained text encoder, as its files describe it. It is either a `bert` or a `t5`."""

    bert: BertConfig | None = None
    t5: T5Config | None = None
    pooling: Literal["mean", "cls"] = "mean"
    max_length: Annotated[int, Field(ge=32)] = 256
    projection: Size | None = None
    projection_tanh: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fast:
    """What a stored index of the retired recipe `fast` needs to search. It cannot be bound."""

    memory_dim: Size = 256
    memory_weight: NonNegative = 0.016


@dataclasses.dataclass(frozen=True, kw_only=True)
class Codes:
    """Residual-quantised docids: `size` codes a position, first by k-means and then on grids."""

    size: Annotated[int, Field(ge=2, le=4_096)] = 32
    fitted_positions: Annotated[int, Field(ge=1, le=256)] = 4
    grid_positions: Annotated[int, Field(ge=0, le=1_024)] = 128

    @property
    def positions(self) -> int:
        return self.fitted_positions + self.grid_positions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sets:
    """Set docids: each passage's `size` most telling words. `language` names their stemmer."""

    size: NonNegativeInt = 96
    language: str | None = "english"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pag:
    """How the pag network starts, looks ahead and is trained."""

    set_weight: Positive = 0.6
    sentence_weight: NonNegative = 0.4
    asked_weight: NonNegative = 1.0
    query_pull: NonNegative = 0.3
    background: NonNegative = 1_000
    look_ahead: Size = 256
    frozen: tuple[Literal["encoder", "vector_out", "word_gates", "log_scales"], ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Terms:
    """How a T5 generates `length` of a passage's words, and learns to."""

    length: Annotated[int, Field(ge=1, le=64)] = 3
    candidate_words: Annotated[int, Field(ge=1, le=1_024)] = 48
    candidate_passages: Size = 128
    passage_length: Annotated[int, Field(ge=32)] = 512
    evidence_weight: NonNegative = 1.0
    asked_weight: NonNegative = 1.0
    unasked_factor: Annotated[float, Field(ge=1)] = 1.2
    novel_share: Share = 0.25
    ranking_weight: NonNegative = 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranking:
    """The weights of the losses that rank: among the beam, by a teacher, and on each prefix.

    A T5 adds them all to its cross-entropy, times `t5_weight`.
    """

    beam_weight: NonNegative = 1.0
    teacher_weight: NonNegative = 0.05
    prefix_weight: NonNegative = 1.0
    t5_weight: NonNegative = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loss:
    """A loss of your own, `FILE.py:FUNCTION`, in place of the model's, and a dict of arguments."""

    function: Annotated[str, Field(pattern=r"^.+\.py:\w+$")] | None = None
    arguments: Annotated[
        tuple[tuple[str, bool | int | float | str | None], ...],
        BeforeValidator(lambda given: sorted(given.items()) if isinstance(given, dict) else given),
    ] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ripor:
    """The ripor network's memory of words. They share its `word_rows` by their hashes."""

    word_rows: Size = 32_768
    dim: Size = 768


@dataclasses.dataclass(frozen=True, kw_only=True)
class Generation:
    """Queries that a T5 writes for each document, by top-k sampling."""

    per_document: NonNegativeInt = 0
    model: str = "google/flan-t5-base"
    prompt: str = "Write a question that this passage answers:"
    document_length: Size = 192
    query_length: Size = 32
    top_k: Size = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    """The paper's Adafactor, or Muon, which trains a network of random weights in fewer steps.

    The others are Muon's. `weight_decay` is of the kernels, and `table_factor` multiplies the
    learning rate of the embeddings.
    """

    name: Literal["adafactor", "muon"] = "adafactor"
    momentum: Share = 0.8
    weight_decay: NonNegative = 0.05
    table_factor: Positive = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """The one-machine loop. With no `batch_size`, one is chosen to suit the machine.

    The learning rate rises over the first `warmup` share of the run, then falls to zero. A run
    given neither steps nor minutes indexes each document `epochs` times, in `min_steps` to
    `max_steps`. With `query_epochs`, it shows each query that often instead. A model whose first
    weights retrieve does not train if that comes to under `min_steps`, or if `max_steps` is 0.
    While added documents are learned, `replay` is the share of the examples that are of old ones.
    """

    batch_size: Size | None = None
    learning_rate: Positive = 1e-2
    warmup: Share = 0.05
    epochs: Positive = 50
    query_epochs: Positive | None = None
    min_steps: NonNegativeInt = 100
    max_steps: NonNegativeInt | None = None
    checkpoint_minutes: NonNegative = 5
    dev_queries: PositiveInt = 256
    replay: Share = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    """Beam search. A `beam_size` of None grows with the corpus.

    A document that has several docids scores its best one's, or with `sum_docids` all the beam's.
    """

    beam_size: Annotated[int, Field(ge=1, le=limits.K)] | None = 10
    constrained: bool = True
    sum_docids: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """All of the above, as a recipe resolves to and as the manifest stores them."""

    architecture: Architecture = Architecture()
    docids: Docids = Docids()
    clustering: Clustering = Clustering()
    tasks: Tasks = Tasks()
    pretrained: Pretrained = Pretrained()
    network: T5Config = T5Config()
    encoder: Encoder = Encoder()
    fast: Fast = Fast()
    codes: Codes = Codes()
    sets: Sets = Sets()
    pag: Pag = Pag()
    ripor: Ripor = Ripor()
    terms: Terms = Terms()
    ranking: Ranking = Ranking()
    loss: Loss = Loss()
    generation: Generation = Generation()
    optimizer: Optimizer = Optimizer()
    training: Training = Training()
    decoding: Decoding = Decoding()

    @classmethod
    def of(cls, *layers: Bindings) -> Self:
        """Each layer overrides those before it."""
        values = lambda name: {k: v for layer in layers for k, v in layer.get(name, {}).items()}
        return cls(**{name: checked(section, values(name)) for name, section in SECTIONS.items()})

    @property
    def word_memory(self) -> Ripor | None:
        """The option of the pag network that makes it ripor."""
        return self.ripor if self.architecture.name == "ripor" else None

    def by_name(self) -> dict[str, Any]:
        return by_name(dataclasses.asdict(self))

    def sections(self, without: tuple[str, ...]) -> Bindings:
        """The values, less those whose names in gin begin as one of `without` does."""
        return selected(dataclasses.asdict(self), lambda name: not name.startswith(without))

    def changed(self, section: str, **values: object) -> Self:
        return dataclasses.replace(
            self, **{section: dataclasses.replace(getattr(self, section), **values)}
        )


SECTIONS: dict[str, Any] = Settings.__annotations__
FOR_THE_DATA = (
    "Tasks.queries",
    "Docids.",
    "Clustering.",
    "Codes.",
    "Sets.",
    "Ripor.",
    "Generation.",
    "Encoder.",
    "Pag.set_weight",
    "Pag.query_pull",
    "Pag.background",
    "Terms.passage_length",
    "Terms.asked_weight",
)
"""How the names begin of the settings that a data folder is prepared with."""
FOR_THE_RUN = (
    "Tasks.",
    "Optimizer.",
    "Training.",
    "Ranking.",
    "Terms.length",
    "Terms.candidate",
    "Terms.evidence",
    "Terms.novel",
    "Terms.ranking",
    "Loss.",
    "Decoding.",
    "T5Config.dropout_rate",
    "T5Config.dtype",
)
"""Likewise of those that act only when it is trained or searched."""


def by_name(bindings: Bindings) -> dict[str, Any]:
    """The values under gin's names for them, such as `Clustering.c`."""
    return {
        f"{SECTIONS[section].__name__}.{name}": value
        for section, values in bindings.items()
        for name, value in values.items()
    }


def selected(bindings: Bindings, is_wanted: Callable[[str], bool]) -> Bindings:
    """The bindings whose names in gin pass the test."""
    return {
        section: {n: v for n, v in values.items() if is_wanted(f"{SECTIONS[section].__name__}.{n}")}
        for section, values in bindings.items()
    }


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
    batch_size: Size
    steps: PositiveInt
    seed: NonNegativeInt


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pod:
    """A TPU slice, by gcloud's name for it, and the block of its chips that shares one model."""

    slice: str | None = None
    model_parallel_submesh: tuple[PositiveInt, ...] | None = None


def checked(section: type[Section], values: Mapping[str, Any]) -> Section:
    try:
        return TypeAdapter(section).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = f"{section.__name__}.{first['loc'][0]}"
        raise DsiError(f"{name} cannot be {first['input']!r}: {first['msg']}") from error
