"""Exact terms and misspelt questions: python -m benchmarks.quality.terms"""

import random
import re
import string
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks.quality.documents import Corpus, read, report
from dsi_t5x import Document, Index
from dsi_t5x.command_line import new_app, run

_TERMS, _DOCUMENTS, _LONGEST = 200, 40, 40_000
_VERBS = "get", "set", "read", "load", "parse", "close"
_NOUNS = "file", "user", "token", "buffer", "index", "page", "port", "cache"

app = new_app()


def _terms(rng: random.Random) -> Iterator[str]:
    """Five kinds in turn. Those of a kind share their parts, so that a part tells little."""
    while True:
        verb, first, second = rng.choice(_VERBS), *rng.sample(_NOUNS, 2)
        yield f"{verb}_{first}_{second}"
        yield f"{verb}{second.title()}{first.title()}"
        yield ".".join(str(rng.randrange(1, 7)) for _ in range(3))
        yield f"{rng.choice(['ERR', 'CVE', 'RFC'])}-{rng.randrange(1_000, 1_100)}"
        yield "".join(rng.choice("bdklmrstz") + rng.choice("aeiou") for _ in range(4))


@app.command()
def exact(
    corpus: Corpus,
    recipe: Annotated[str, Option(metavar="NAME")] = "pag",
    seed: Annotated[int, Option()] = 0,
) -> None:
    """Put each of 200 terms into one long document made of the corpus, and search for it alone."""
    rng, text = random.Random(seed), "\n\n".join(d.text for d in read(corpus)[0])
    texts, start = [], 0
    for _ in range(_DOCUMENTS):
        end = start + rng.randrange(_LONGEST // 40, _LONGEST - 200)
        texts.append(text[start:end].split(" "))
        start = end
    answers: dict[str, str] = {}
    for term in _terms(rng):
        if term not in answers:
            answers[term] = str(place := rng.randrange(_DOCUMENTS))
            texts[place].insert(rng.randrange(len(texts[place])), term)
        if len(answers) == _TERMS:
            break
    with tempfile.TemporaryDirectory() as out:
        documents = [Document(str(place), " ".join(words)) for place, words in enumerate(texts)]
        report(recipe, Index.build(documents, out, recipe=recipe), list(answers.items()))


@app.command()
def misspelt(
    corpus: Corpus,
    folders: Annotated[list[Path], Argument(help="Indexes of that corpus.")],
    split: Annotated[str, Option(metavar="NAME", help="Which qrels/NAME.tsv to use.")] = "test",
) -> None:
    """Drop, change or swap a letter in one word of five letters or more in each question."""
    rng, questions = random.Random(0), []
    for text, name in read(corpus, split)[1]:
        if long_words := list(re.finditer(r"[^\W\d_]{5,}", text)):
            word = rng.choice(long_words)
            at = rng.randrange(word.start() + 1, word.end() - 1)
            this, after = text[at], text[at + 1]
            slip = rng.choice([after, rng.choice(string.ascii_lowercase) + after, after + this])
            questions.append((text[:at] + slip + text[at + 2 :], name))
    for folder in folders:
        report(str(folder), Index.load(folder), questions)


if __name__ == "__main__":
    run(app)
