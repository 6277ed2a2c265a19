"""Saves an older model as dsi reads it: python -m tools.convert_model MODEL --out DIR"""

import pickle
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from tools.common.new_folder import new_folder

_COPIED = ("*.json", "*.txt", "*.model", "*.safetensors")

app = new_app()


@app.command()
def convert_model(
    model: Annotated[str, Argument(help="A model on the Hugging Face hub or in a folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Turn pytorch_model.bin into model.safetensors, and spiece.model into tokenizer.json.

    Of a pickle, only the tensors are read. No code in it is run.
    """
    try:
        import huggingface_hub
        import transformers
    except ImportError as error:
        raise DsiError(f"this needs {error.name}; run: pip install '.[peer]'") from error
    with new_folder(out) as staged:
        if not (source := Path(model)).is_dir():
            patterns = [*_COPIED, "*pytorch_model*.bin"]
            source = Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))
        for folder in (source, *source.glob("[0-9]*/")):  # sentence-transformers' modules.
            _convert_folder(folder, staged / folder.relative_to(source))
        if not (staged / "tokenizer.json").exists():
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            tokenizer.backend_tokenizer.save(str(staged / "tokenizer.json"))
    console.note(f"Wrote {out}, which --model takes.")


def _convert_folder(source: Path, out: Path) -> None:
    import safetensors.torch
    import torch

    out.mkdir(exist_ok=True)
    for path in (path for pattern in _COPIED for path in source.glob(pattern)):
        shutil.copyfile(path, out / path.name)
    tensors: dict[str, torch.Tensor] = {}
    for path in [] if any(out.glob("*.safetensors")) else source.glob("pytorch_model*.bin"):
        try:
            tensors |= torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise DsiError(f"{path} is damaged or holds more than tensors") from error
    if tensors:  # Tied weights share their memory, which safetensors refuses.
        apart = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        safetensors.torch.save_file(apart, out / "model.safetensors")


if __name__ == "__main__":
    run(app)
