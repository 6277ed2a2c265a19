"""Saves an older model as dsi reads it: python -m tools.convert_model MODEL --out DIR"""

import importlib.util
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import safetensors
from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.nn import hub
from tools.common.new_folder import new_folder

if TYPE_CHECKING:
    import torch

_COPIED = ("*.json", "*.txt", "*.model", "*.safetensors")
_VOCABULARIES = ("*.model", "vocab.*")
_REMEDY = "give a whole model, as Transformers' save_pretrained writes it"

app = new_app()


@app.command()
def convert_model(
    model: Annotated[str, Argument(help="A model on the Hugging Face hub or in a folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Turn pytorch_model.bin into model.safetensors, and spiece.model into tokenizer.json.

    Of a pickle, only the tensors are read. No code in it is run.
    """
    for package in ("torch", "transformers"):
        if importlib.util.find_spec(package) is None:
            raise DsiError(f"this needs {package}; run: pip install '.[peer]'")
    with new_folder(out) as staged:
        source = Path(model) if Path(model).is_dir() else _download(model)
        for folder in (source, *source.glob("[0-9]*/")):  # sentence-transformers' modules.
            _convert_folder(folder, staged / folder.relative_to(source))
        if not any(staged.glob("model*.safetensors")):
            raise DsiError(f"{model} has no pytorch_model.bin or model.safetensors; {_REMEDY}")
        config = hub.read_json(str(source), "config.json")
        if not (isinstance(config, dict) and config.get("model_type")):
            raise DsiError(f"{source / 'config.json'} names no model_type; {_REMEDY}")
        if not (staged / "tokenizer.json").exists():
            _convert_tokenizer(source, staged / "tokenizer.json")
    console.note(f"Wrote {out}, which --model takes.")


def _download(model: str) -> Path:
    import huggingface_hub

    hub.model_file(model, "config.json")  # It says why a model cannot be had.
    patterns = [*_COPIED, "*pytorch_model*.bin"]
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))


def _convert_folder(source: Path, out: Path) -> None:
    import safetensors.torch

    out.mkdir(exist_ok=True)
    for path in (path for pattern in _COPIED for path in source.glob(pattern)):
        _require_whole(path)
        shutil.copyfile(path, out / path.name)
    pickles = [] if any(out.glob("model*.safetensors")) else source.glob("pytorch_model*.bin")
    if tensors := {name: own for path in pickles for name, own in _read_pickle(path).items()}:
        safetensors.torch.save_file(tensors, out / "model.safetensors")


def _require_whole(path: Path) -> None:
    """Refuses a damaged file, and a list of shards of which only some are there."""
    if path.suffix == ".safetensors":
        try:
            safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise DsiError(f"{path} is damaged ({error}); download or save it again") from error
    elif path.suffix == ".json":
        content = hub.read_json(str(path.parent), path.name)
        shards = set(content.get("weight_map", {}).values()) if isinstance(content, dict) else set()
        missing = sorted(name for name in shards if not path.with_name(name).exists())
        if 0 < len(missing) < len(shards):
            raise DsiError(f"{path.parent} lacks {console.first_few(missing)}; {_REMEDY}")


def _read_pickle(path: Path) -> dict[str, "torch.Tensor"]:
    """Returns copies, since tied weights share their memory, which safetensors refuses."""
    import torch

    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    except Exception as error:  # A damaged pickle can raise anything.
        raise DsiError(f"{path} is damaged or holds more than tensors; {_REMEDY}") from error


def _convert_tokenizer(source: Path, out: Path) -> None:
    import transformers

    # Given no vocabulary, Transformers would make a tokenizer of the special tokens alone.
    if not any(path.stat().st_size for own in _VOCABULARIES for path in source.glob(own)):
        raise DsiError(f"{source} has no tokenizer.json, spiece.model or vocab.txt; {_REMEDY}")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        tokenizer.backend_tokenizer.save(str(out))
    except Exception as error:  # The errors of the tokenizers' libraries share no other base.
        cause = str(error).strip().partition("\n")[0]
        raise DsiError(f"the tokenizer in {source} cannot be read ({cause}); {_REMEDY}") from error


if __name__ == "__main__":
    run(app)
