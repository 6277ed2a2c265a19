"""The search for words in any order, against an enumeration of every docid."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dsi_t5x.methods.terms.word_search import word_search

WORDS, PASSAGES, SENTENCES, LENGTH = 6, 5, 2, 3


def chances(table, prefix):
    """A toy model, whose next word depends on the words so far and not on their order."""
    return jax.nn.softmax(table[0] + prefix @ table[1:])


def search(table, holds, num_beams):
    next_words = lambda last, prefix, level, cache: (jnp.log(chances(table, prefix * 1.0)), cache)
    first = jnp.log(chances(table, jnp.zeros((1, WORDS))))
    return word_search(first, next_words, (), holds[None], length=LENGTH, num_beams=num_beams)


def enumerated(table, holds):
    """Each valid docid's probability over all its orders, and each passage's evidence."""
    docids, evidence = collections.defaultdict(float), np.zeros((PASSAGES, SENTENCES))
    for order in (o for n in (2, 3) for o in itertools.permutations(range(WORDS), n)):
        prefixes = np.tri(len(order), k=-1) @ np.eye(WORDS)[list(order)]
        steps = np.asarray(chances(table, prefixes))[range(len(order)), order]
        docids[frozenset(order)] += steps.prod()
    holders = {own: holds.any(axis=1)[:, list(own)].all(axis=1).sum() for own in docids}
    docids = {own: chance for own, chance in docids.items() if holders[own]}
    for own, chance in docids.items():
        evidence += (chance / holders[own]) ** 0.5 * holds[..., list(own)].all(axis=-1)
    return {own: p for own, p in docids.items() if len(own) == LENGTH}, evidence.max(axis=1)


@pytest.mark.parametrize("num_beams", [2, 32])
def test_it_generates_only_what_a_passage_holds_and_a_wide_beam_finds_all(num_beams):
    compiled = jax.jit(search, static_argnums=2)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(1 + WORDS, WORDS)).astype(np.float32)
        holds = rng.random((PASSAGES, SENTENCES, WORDS)) < 0.08 * (1 + seed)
        (_, [scores], [paths]), [evidence] = compiled(table, holds, num_beams)
        found = [
            (frozenset((p - 1).tolist()), s)
            for p, s in zip(paths, np.exp(scores), strict=True)
            if s
        ]
        docids, expected = enumerated(table, holds)
        assert len(dict(found)) == len(found)
        assert dict(found).keys() <= docids.keys()
        if num_beams > 2:
            assert dict(found) == pytest.approx(docids, rel=1e-4)
            np.testing.assert_allclose(evidence, expected, atol=1e-5)
