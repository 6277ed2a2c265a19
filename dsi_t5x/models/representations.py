"""What stands for a document in the indexing task: its first tokens, or the set of its terms."""

import re
from collections.abc import Iterable

from dsi_t5x.models.base import Model
from dsi_t5x.models.reader import Input

_WORD = re.compile(r"\w+(?:['\u2019.-]\w+)*")


def term_set(text: str) -> str:
    """Drops a text's stop words and repeats: "The cat saw the other Cat" is "cat saw"."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # It is slow to import.

    terms: dict[str, str] = {}
    for word in _WORD.findall(text):
        if word.lower() not in ENGLISH_STOP_WORDS:
            terms.setdefault(word.lower(), word)
    return " ".join(terms.values())


def indexing_inputs(texts: Iterable[str], model: Model) -> list[Input]:
    """Returns the input by which each document should find itself.

    For `inverted`, its first run.
    """
    is_set = model.settings.tasks.representation == "set"
    return model.reader.documents(model.tokenizer.encode(map(term_set, texts) if is_set else texts))
