"""Pretrained models' files, from the Hugging Face hub or a folder."""

import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which many checkpoints hold)
import numpy as np
import safetensors.numpy

from dsi_t5x.errors import DsiError


def is_hub_name(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model)) and not Path(model).exists()


def model_file(model: str, name: str) -> Path:
    """Returns the path of one of a model's files, downloaded if need be."""
    path = _find(model, name)
    if path is None:
        raise _lacking(model, name)
    return path


def version(model: str) -> str:
    """Returns a digest of a folder's weights and settings, which may change under the same name."""
    patterns = ("*.json", "*.safetensors", "[0-9]*/config.json", "[0-9]*/model.safetensors")
    files, digests = [path for p in patterns for path in sorted(Path(model).glob(p))], []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(digests)).hexdigest() if files else ""


def read_json(model: str, name: str) -> dict[str, Any]:
    return _read_json(model_file(model, name))


def read_config(model: str, *model_types: str) -> dict[str, Any]:
    """Returns a model's `config.json`, which must be of one of the given families."""
    config = read_json(model, "config.json")
    if config.get("model_type") not in model_types:
        raise DsiError(
            f"model {model!r} is of type {config.get('model_type')!r}; "
            f"choose one of type {' or '.join(map(repr, model_types))}"
        )
    return config


def read_optional(model: str, name: str) -> Any:
    """Returns a JSON file that a model may do without, or else an empty dict."""
    path = _find(model, name, optional=True)
    return _read_json(path) if path else {}


def read_weights(model: str, file: str = "model.safetensors") -> dict[str, np.ndarray]:
    """Returns a model's tensors as float32, under their PyTorch names."""
    if path := _find(model, file):
        paths = [path]
    elif index := _find(model, f"{file}.index.json"):
        paths = [model_file(model, name) for name in set(_read_json(index)["weight_map"].values())]
    else:
        raise _lacking(model, file)
    weights: dict[str, np.ndarray] = {}
    for path in paths:
        try:
            weights |= safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise DsiError(f"{path} is damaged ({error}); download or save it again") from error
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in weights.items()}


def _lacking(model: str, name: str) -> DsiError:
    remedy = "check that it is a whole model, as Transformers' save_pretrained writes it"
    if name.endswith(("model.safetensors", "tokenizer.json")):
        remedy = (
            "if it has pytorch_model.bin or spiece.model instead, use the folder that this writes: "
            f"python -m tools.convert_model {shlex.quote(model)} --out converted"
        )
    return DsiError(f"model {model!r} has no {name}; {remedy}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DsiError(f"{path} is damaged ({error}); download or save it again") from error


def _find(model: str, name: str, *, optional: bool = False) -> Path | None:
    if Path(model).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    try:
        return Path(huggingface_hub.hf_hub_download(model, name))
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        if optional and isinstance(error, huggingface_hub.errors.LocalEntryNotFoundError):
            return None
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise DsiError(
            f"model {model!r} is not a folder and could not be downloaded ({cause}); "
            "check its name and the network, or give a folder that holds it"
        ) from error
