"""What stands for a document in the indexing task: its first tokens, or the set of its terms."""

import re
from collections.abc import Iterable

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dsi_t5x.models.base import Model
from dsi_t5x.models.inputs import Input, document_inputs
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.tokenizer import Tokenizer

_WORD = re.compile(r"\w+(?:['\u2019.-]\w+)*")


def term_set(text: str) -> str:
    """A text without its stop words and repeats: "The cat saw the other Cat" is "cat saw"."""
    terms: dict[str, str] = {}
    for word in _WORD.findall(text):
        if word.lower() not in ENGLISH_STOP_WORDS:
            terms.setdefault(word.lower(), word)
    return " ".join(terms.values())


def indexing_inputs(corpus: TokenizedCorpus, model: Model) -> list[Input]:
    """The input by which each document should find itself. For `inverted`, its first run."""
    is_set = model.settings.tasks.representation == "set"
    return document_inputs(model, term_sets(corpus, model.tokenizer) if is_set else corpus.tokens)


def term_sets(corpus: TokenizedCorpus, tokenizer: Tokenizer) -> Iterable[list[int]]:
    return tokenizer.encode(term_set(document.content) for document in corpus.documents)
