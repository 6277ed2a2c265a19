"""How an encoder asks to be used, as sentence-transformers' files record it.

What those files ask for is either done or refused. What they leave open gets a note.
"""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.nn import bert, hub, t5_weights
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Encoder, T5Config

_LONGEST_INPUT = 256
_MODULES = re.compile(r"(Transformer )?(Pooling )?(Dense )?(Normalize )?")
_POOLINGS: dict[str, Literal["mean", "cls"]] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
}
# These families state their prompts for queries and documents only in prose.
_PROMPTS = {
    r"\be5-": ("query:", "passage:"),
    r"\bbge-\w+-en": ("Represent this sentence for searching relevant passages:", ""),
}


class ModelCard(NamedTuple):
    encoder: Encoder
    query_prompt: str
    document_prompt: str


def read_card(model: str) -> ModelCard:
    config = hub.read_config(model, *bert.FAMILIES, "t5")
    bert_config = hub.read_optional(model, "sentence_bert_config.json")
    whole = hub.read_optional(model, "config_sentence_transformers.json")
    modules, prompts = _modules(model), _prompts(model, config, whole)
    pooling, dense = _pooling(model, modules), {}
    if "Dense" in modules:
        dense = hub.read_json(model, f"{modules['Dense']}/config.json")
    activation = dense.get("activation_function", "Tanh").rpartition(".")[2]
    similarity = whole.get("similarity_fn_name") or "cosine"
    like_cosine = ("cosine", "dot", "euclidean") if "Normalize" in modules else ("cosine",)

    # Texts are tokenised apart from prompts, and RoBERTa joins a space to the word that follows.
    joins_prompts = config["model_type"] == "roberta" and " " in {p[-1:] for p in prompts}
    for what, unsupported in {
        f"pools by {pooling['mode']}, and not by mean or cls": pooling["mode"] not in _POOLINGS,
        "sets include_prompt to false": any(prompts) and not pooling.get("include_prompt", True),
        f"has a Dense layer with {activation}": activation not in ("Tanh", "Identity"),
        "has a Dense layer with a residual connection": dense.get("use_residual"),
        f"ranks by {similarity} similarity, and not by cosine": similarity not in like_cosine,
        "lower-cases text outside its tokenizer": bert_config.get("do_lower_case")
        and _keeps_case(model),
        "is a RoBERTa whose prompts end in a space": joins_prompts,
    }.items():
        if unsupported:
            raise DsiError(f"model {model!r} {what}, which is not supported; choose another model")

    sizes = None if config["model_type"] == "t5" else bert.pretrained_config(model)
    limits = (
        _LONGEST_INPUT,
        sizes.max_position_embeddings if sizes else 0,
        bert_config.get("max_seq_length"),
    )
    encoder = Encoder(
        bert=sizes,
        t5=None if sizes else T5Config(**t5_weights.pretrained_sizes(model)),
        pooling=_POOLINGS[pooling["mode"]],
        max_length=min(filter(None, limits)),
        projection=dense.get("out_features"),
        projection_tanh=bool(dense) and activation == "Tanh",
    )
    return ModelCard(encoder, *prompts)


def projection_folder(model: str) -> str | None:
    """Returns where the linear layer that follows pooling is, if the model has one."""
    return _modules(model).get("Dense")


def _modules(model: str) -> dict[str, str]:
    """Returns the folder of each kind of module."""
    modules = hub.read_optional(model, "modules.json")
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if not _MODULES.fullmatch("".join(f"{kind} " for kind in kinds)):
        raise DsiError(
            f"model {model!r} has the modules {', '.join(kinds)}; choose one that has at most "
            "Transformer, Pooling, Dense and Normalize, once each and in that order"
        )
    return {kind: module["path"] for kind, module in zip(kinds, modules, strict=True)}


def _pooling(model: str, modules: dict[str, str]) -> dict[str, Any]:
    """Returns the pooling module's settings, with its `mode` however the file spells that."""
    read = hub.read_json if "Pooling" in modules else hub.read_optional
    if not (config := read(model, f"{modules.get('Pooling', '1_Pooling')}/config.json")):
        console.note(
            f"{model} has no pooling file, so its tokens are averaged. If it was trained to pool "
            "by the first token, save it with sentence-transformers."
        )
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = "+".join(flag.removeprefix("pooling_mode_") for flag in flags)
    return config | {"mode": str(config.get("pooling_mode") or modes or "mean")}


def _prompts(model: str, config: dict[str, Any], whole: dict[str, Any]) -> tuple[str, str]:
    """Reads the model's prompts, or else its family's. A renamed folder is known by its README."""
    if any((prompts := whole.get("prompts") or {}).values()):
        document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
        return prompts.get("query", ""), document or ""
    names = [model.rstrip("/").rpartition("/")[2], config.get("_name_or_path", "")]
    if (readme := Path(model, "README.md")).is_file():
        text = readme.read_text(encoding="utf-8", errors="replace")
        names += re.findall(r"^(?:- name|base_model): (.*)", text, re.MULTILINE)
    for family, pair in _PROMPTS.items():
        if re.search(family, " ".join(names).lower()):
            return pair
    if Path(model).is_dir():
        console.note(
            f"The files in {model} name no prompts. If the model needs some, as E5 and BGE do, "
            "add them to config_sentence_transformers.json there."
        )
    return "", ""


def _keeps_case(model: str) -> bool:
    upper, lower = Tokenizer.from_pretrained(model).encode(["The", "the"])
    return upper != lower
