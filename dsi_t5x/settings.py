"""The core's settings. Each class is a name that gin can bind, and a method adds its own."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from dsi_t5x import limits, own_code
from dsi_t5x.sections import (
    CODE,
    SECTIONS,
    Bindings,
    NonNegative,
    Positive,
    Scope,
    Section,
    Share,
    Size,
    When,
    bindable,
    by_name,
    checked,
    section,
)


def _pairs(given: Any) -> Any:
    """Settings are hashed, so a dict is kept as its sorted items."""
    if not isinstance(given, dict):
        return given
    return sorted((key, _pairs(value)) for key, value in given.items())


Arguments = Annotated[
    tuple[tuple[str, bool | int | float | str | None], ...], BeforeValidator(_pairs)
]
Rate = Annotated[NonNegative, Scope.RUN]
_FIRST = Scope.DATA | Scope.RUN | Scope.PER_MODEL
_SHAPE = Scope.RUN | Scope.PER_RUN | Scope.PER_MODEL


def _with_docids(*schemes: str) -> When:
    """A scheme of the user's own may read any of these settings."""
    return When(lambda _, docids: docids in schemes or own_code.is_reference(docids))


_WITH_MUON = When(lambda settings, _: settings.optimizer.name == "muon")
_WITH_RANKING = When(lambda settings, _: settings.ranking.t5_weight > 0)


@section("architecture", Scope.DATA | _SHAPE)
class Architecture:
    """The model, which is `t5` by default, and a Flax module to take the place of its T5."""

    name: Annotated[str | None, CODE] = None
    module: Annotated[str | None, CODE] = None


@section("docids", Scope.DATA)
class Docids:
    """The docids of a build that is given no `--docids`, and how a T5 writes a table's.

    `as_text` docids are in the T5's own tokens and then `</s>`, under a softmax over all of those.
    """

    default: str = "semantic"
    as_text: bool = False


@section("clustering", Scope.DATA)
class Clustering:
    """How semantic docids are made: `k` clusters a split, until `c` documents or fewer remain.

    A `balanced` tree has one depth, up to `k` clusters a split, and `c` documents in the average
    cluster.
    """

    k: Annotated[int, Field(ge=2), _with_docids("semantic")] = 10
    c: Annotated[PositiveInt, _with_docids("semantic")] = 100
    balanced: Annotated[bool, _with_docids("semantic")] = False
    encoder: Annotated[str, _with_docids("semantic", "rq", "pq")] = (
        "sentence-transformers/all-MiniLM-L6-v2"
    )


@section("tasks", Scope.RUN | Scope.PER_RUN)
class Tasks:
    """What the examples of each task look like, and how the tasks are mixed and batched.

    From each step in `schedule` on, the tasks that it names there have those rates.
    """

    mixture: Annotated[str, Scope.RUN] = "dsi"
    queries: Annotated[str, Scope.DATA] = "texts"
    indexing_method: Annotated[
        Literal["inputs2targets", "targets2inputs", "bidirectional", "span_corruption"], _SHAPE
    ] = "inputs2targets"
    representation: Literal["direct", "set", "inverted"] = "direct"
    document_length: Size = 32
    query_length: Size = 32
    held_out_length: NonNegativeInt = 0
    document_prompt: Annotated[str, _SHAPE] = "document:"
    docid_prompt: Annotated[str, _SHAPE] = "docid:"
    query_prompt: Annotated[str, _SHAPE] = "query:"
    indexing_rate: Rate = 32
    retrieval_rate: Rate = 1
    chunk_rate: Rate = 0
    generated_rate: Rate = 32
    schedule: Annotated[
        tuple[tuple[NonNegativeInt, tuple[tuple[str, NonNegative], ...]], ...],
        BeforeValidator(_pairs),
        Scope.RUN,
    ] = ()
    length_buckets: Annotated[int, Field(ge=1, le=64), Scope.RUN] = 1

    @property
    def writes_text(self) -> bool:
        """Whether some targets hold text, and not docids alone."""
        return self.indexing_method != "inputs2targets"

    def rates(self, sizes: Mapping[str, int]) -> dict[str, float]:
        """Returns each task's rate in the mixture, which is zero if it has no records."""
        return {
            "indexing": self.indexing_rate,
            "retrieval": self.retrieval_rate * bool(sizes["retrieval"]),
            "chunks": self.chunk_rate,
            "generated": self.generated_rate * bool(sizes["generated"]),
        }

    def trains_on(self, task: str) -> bool:
        """Returns whether the task has a rate above zero at any step."""
        usual = self.rates({"retrieval": 1, "generated": 1})[task]
        phases = {0: ()} | dict(self.schedule)
        return any(dict(rates).get(task, usual) for rates in phases.values())


@section("pretrained", Scope.RUN)
class Pretrained:
    """Where training starts: a model on the Hugging Face hub or in a folder, or a T5X checkpoint.

    With no `weights` they are random. With no `tokenizer`, it is the one beside the weights.
    If the model `retrieves` with its first weights already, training that does harm is undone.
    """

    weights: Annotated[str | None, _FIRST] = "google-t5/t5-small"
    tokenizer: Annotated[str | None, _FIRST] = None
    retrieves: bool = False


@section("network", Scope.DATA | _SHAPE)
class T5Config:
    """A T5's size, under T5X's names. The default is T5 Small."""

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
    dropout_rate: Annotated[Share, Scope.RUN] = 0.1
    dtype: Annotated[Literal["float32", "bfloat16"], Scope.RUN] = "float32"
    remat: Annotated[bool, Scope.RUN] = False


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


@section("encoder", Scope.DATA)
class Encoder:
    """A pretrained text encoder, as its files describe it. It is either a `bert` or a `t5`."""

    bert: BertConfig | None = None
    t5: T5Config | None = None
    pooling: Literal["mean", "cls"] = "mean"
    max_length: Annotated[int, Field(ge=32)] = 256
    projection: Size | None = None
    projection_tanh: bool = False


@section("codes", Scope.DATA)
class Codes:
    """Residual-quantised docids: `size` codes a position, first by k-means and then on grids."""

    size: Annotated[int, Field(ge=2, le=4_096), _with_docids("rq", "pq")] = 32
    fitted_positions: Annotated[int, Field(ge=1, le=256), _with_docids("rq", "pq")] = 4
    grid_positions: Annotated[int, Field(ge=0, le=1_024), _with_docids()] = 128

    @property
    def positions(self) -> int:
        return self.fitted_positions + self.grid_positions


@section("ranking", Scope.RUN)
class Ranking:
    """The weights of the losses that rank: among the beam, by a teacher, and on each prefix.

    A T5 adds them all to its cross-entropy, times `t5_weight`.
    """

    beam_weight: Annotated[NonNegative, _WITH_RANKING] = 1.0
    teacher_weight: Annotated[NonNegative, _WITH_RANKING] = 0.05
    prefix_weight: Annotated[NonNegative, _WITH_RANKING] = 1.0
    t5_weight: NonNegative = 0.0


@section("loss", Scope.RUN)
class Loss:
    """T5X's two terms beside the cross-entropy, or a `function` in place of the model's loss.

    With `reference`, that function can read a frozen copy of the weights that the run began with.
    """

    z_loss: NonNegative = 0.0
    label_smoothing: Share = 0.0
    function: Annotated[str | None, CODE] = None
    arguments: Annotated[Arguments, When(lambda settings, _: settings.loss.function)] = ()
    reference: Annotated[
        bool, Scope.RUN | Scope.PER_RUN, When(lambda settings, _: settings.loss.function)
    ] = False


@section("generation", Scope.DATA)
class Generation:
    """Queries that a T5 writes for each document, by top-k sampling."""

    per_document: NonNegativeInt = 0
    model: str = "google/flan-t5-base"
    prompt: str = "Write a question that this passage answers:"
    document_length: Size = 192
    query_length: Size = 32
    top_k: Size = 10


@section("optimizer", Scope.RUN)
class Optimizer:
    """The paper's Adafactor, Muon, or a function of the user's own with its `arguments`.

    Muon trains a network of random weights in fewer steps. Its `weight_decay` is of the kernels,
    and its `table_factor` multiplies the learning rate of the embeddings.
    """

    name: Annotated[str, CODE, Scope.RUN | Scope.PER_RUN] = "adafactor"
    arguments: Annotated[Arguments, When(lambda s, _: own_code.is_reference(s.optimizer.name))] = ()
    momentum: Annotated[Share, _WITH_MUON] = 0.8
    weight_decay: Annotated[NonNegative, _WITH_MUON] = 0.05
    table_factor: Annotated[Positive, _WITH_MUON] = 4


@section("training", Scope.LOOP)
class Training:
    """The one-machine loop. With no `batch_size`, one is chosen to suit the machine.

    The learning rate rises over the first `warmup` share of the run, then falls to zero. A run
    given neither steps nor minutes indexes each document `epochs` times, in `min_steps` to
    `max_steps`. With `query_epochs`, it shows each query that often instead. A model whose first
    weights retrieve does not train if that comes to under `min_steps`, or if `max_steps` is 0.
    While added documents are learned, `replay` is the share of the examples that are of old ones.
    The weights are checked every `check_steps`, or by default as often as costs little time.
    """

    batch_size: Size | None = None
    learning_rate: Annotated[Positive, Scope.SCHEDULE] = 1e-2
    warmup: Annotated[Share, Scope.SCHEDULE] = 0.05
    epochs: Positive = 50
    query_epochs: Positive | None = None
    min_steps: NonNegativeInt = 100
    max_steps: NonNegativeInt | None = None
    checkpoint_minutes: NonNegative = 5
    check_steps: PositiveInt | None = None
    dev_queries: PositiveInt = 256
    replay: Share = 0.5


@section("decoding", Scope.RUN)
class Decoding:
    """Beam search, or a `function` in its place. A `beam_size` of None grows with the corpus.

    A document that has several docids scores its best one's, or with `sum_docids` all the beam's.
    """

    beam_size: Annotated[int, Field(ge=1, le=limits.K)] | None = 10
    constrained: bool = True
    sum_docids: bool = False
    function: Annotated[str | None, CODE] = None
    arguments: Annotated[Arguments, When(lambda settings, _: settings.decoding.function)] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """All the settings of a run, as a recipe resolves to and as the manifest stores them."""

    architecture: Architecture = Architecture()
    docids: Docids = Docids()
    clustering: Clustering = Clustering()
    tasks: Tasks = Tasks()
    pretrained: Pretrained = Pretrained()
    network: T5Config = T5Config()
    encoder: Encoder = Encoder()
    codes: Codes = Codes()
    ranking: Ranking = Ranking()
    loss: Loss = Loss()
    generation: Generation = Generation()
    optimizer: Optimizer = Optimizer()
    training: Training = Training()
    decoding: Decoding = Decoding()
    others: frozenset[Any] = frozenset()
    """The methods' sections that differ from their defaults. Read one as `settings[Class]`."""

    @classmethod
    def of(cls, *layers: Bindings) -> Self:
        """Checks the values. Each layer overrides those before it."""
        values = lambda name: {k: v for layer in layers for k, v in layer.get(name, {}).items()}
        return cls._of({name: checked(kind, values(name)) for name, kind in SECTIONS.items()})

    def __getitem__(self, kind: type[Section]) -> Section:
        every = (*vars(self).values(), *self.others)
        return next((found for found in every if type(found) is kind), None) or kind()

    def changed(self, section: str, **values: object) -> Self:
        sections = {name: self[kind] for name, kind in SECTIONS.items()}
        return self._of(sections | {section: dataclasses.replace(sections[section], **values)})

    def values(self) -> Bindings:
        return {name: dataclasses.asdict(self[kind]) for name, kind in SECTIONS.items()}

    def by_name(self) -> dict[str, Any]:
        return by_name(self.values())

    def differences(self, other: Self, names: Iterable[str]) -> list[str]:
        """Returns those of `names` that have another value in `other`."""
        ours, theirs = self.by_name(), other.by_name()
        return [name for name in names if ours[name] != theirs[name]]

    @classmethod
    def _of(cls, sections: Mapping[str, Any]) -> Self:
        core = {name: value for name, value in sections.items() if name in cls.__annotations__}
        others = (value for name, value in sections.items() if name not in core)
        return cls(**core, others=frozenset(value for value in others if value != type(value)()))


@bindable
@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    """Where and how T5X runs. `gin/runs/defaults.gin` binds these to macros, and describes them."""

    recipe: str
    data_dir: str
    model_dir: str
    cache_dir: str | None
    use_cache: bool
    split: str
    queries: str | None
    checkpoint: str | None
    batch_size: Size
    eval_batch_size: Size | None
    steps: PositiveInt
    seed: NonNegativeInt


@bindable
@dataclasses.dataclass(frozen=True, kw_only=True)
class Pod:
    """A TPU slice, by gcloud's name for it, and the block of its chips that shares one model."""

    slice: str | None = None
    model_parallel_submesh: tuple[PositiveInt, ...] | None = None
