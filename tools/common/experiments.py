"""The experiments of Tay et al. 2022, and the figures that the paper reports for them."""

from collections.abc import Sequence

from dsi_t5x.recipes import PAPER
from tools.common.grids import Grid, Variant

DUAL_ENCODER = "dual_encoder"
KINDS = ("semantic", "naive", "atomic")
_SIZES = ("base", "large", "xl", "xxl")
_NO_QUERIES = (("Tasks.retrieval_rate", 0),)
_BENCHMARKS = ("nq10k", "nq100k", "nq320k")

# Hits@1 and Hits@10 on each benchmark, from the paper's tables of supervised and zero-shot results.
_SUPERVISED = {
    ("base", "atomic"): ((13.0, 38.4), (23.8, 58.6), (20.7, 40.9)),
    ("large", "atomic"): ((31.3, 59.4), (17.1, 52.3), (11.6, 37.6)),
    ("xl", "atomic"): ((40.1, 76.9), (19.0, 55.3), (28.1, 61.9)),
    ("xxl", "atomic"): ((39.4, 77.0), (25.3, 67.9), (24.0, 55.1)),
    ("base", "naive"): ((28.1, 48.0), (18.7, 44.6), (6.7, 21.0)),
    ("large", "naive"): ((34.7, 60.5), (21.2, 50.7), (13.3, 33.6)),
    ("xl", "naive"): ((44.7, 66.4), (24.0, 55.1), (16.7, 58.1)),
    ("xxl", "naive"): ((46.7, 77.9), (27.5, 62.4), (23.8, 55.9)),
    ("base", "semantic"): ((33.9, 57.3), (19.0, 44.9), (27.4, 56.6)),
    ("large", "semantic"): ((37.5, 65.1), (20.4, 50.2), (35.6, 62.6)),
    ("xl", "semantic"): ((41.9, 67.1), (22.4, 52.2), (39.1, 66.8)),
    ("xxl", "semantic"): ((48.5, 72.1), (26.9, 59.5), (40.4, 70.3)),
}
_RIVALS = {
    "bm25": ((12.4, 33.5), (20.9, 46.4), (11.6, 34.4)),
    DUAL_ENCODER: ((16.2, 48.6), (18.7, 55.2), (20.5, 58.3)),  # Of the size Base.
}
_ZERO_SHOT = {
    ("xxl", "atomic"): ((25.7, 60.1), (23.0, 57.3), (25.1, 56.6)),
    ("xxl", "naive"): ((43.4, 67.4), (17.4, 41.5), (9.2, 22.6)),
    ("xxl", "semantic"): ((43.9, 68.8), (11.4, 26.6), (13.9, 31.1)),
}
# The supervised NQ320K figures above are peaks, reached just after the documents that are asked for
# had passed through a small shuffle buffer. These are the averages over training, from Table 6.
_NQ320K_AVERAGES = {
    ("base", "atomic"): (11.7, 31.9),
    ("base", "naive"): (4.1, 13.5),
    ("base", "semantic"): (19.7, 43.6),
    ("large", "semantic"): (22.9, 43.5),
    ("xl", "semantic"): (24.9, 47.0),
    ("xxl", "semantic"): (26.3, 50.2),
}
# Hits@1 on NQ100K with naive docids, from the text. It names no size, and we take it for Base.
_METHODS = {
    "inputs2targets": 13.5,
    "bidirectional": 13.2,
    "targets2inputs": 0,
    "span_corruption": 0,
}


def experiments(tables: Sequence[str]) -> dict[str, list[Grid]]:
    """The paper's grids, by name. `tables` names the user's own docid tables."""
    kinds = (*KINDS, *tables)
    return {
        "docids": [Grid(docids=kinds)],
        "rivals": [Grid(recipes=[PAPER, DUAL_ENCODER])],
        "methods": [Grid(docids=["naive"], values={"Tasks.indexing_method": list(_METHODS)})],
        "representations": [
            Grid(values={"Tasks.representation": ["direct", "set", "inverted"]}),
            Grid(values={"Tasks.document_length": [64, 128]}),
        ],
        "ratios": [Grid(values={"Tasks.indexing_rate": [32, 1, 4, 16, 64]})],
        "sizes": [Grid(models=_SIZES)],
        "zero-shot": [Grid(docids=kinds, values={"Tasks.retrieval_rate": [0]})],
    }


def is_the_papers(benchmark: str) -> bool:
    return benchmark.removesuffix("_paper") in _BENCHMARKS


def rival_figures(benchmark: str, rival: str) -> tuple[float, ...]:
    """Returns the paper's Hits@1 and Hits@10 for BM25, or for its Base dual encoder."""
    if not is_the_papers(benchmark):
        return ()
    return _RIVALS[rival][_BENCHMARKS.index(benchmark.removesuffix("_paper"))]


def paper_averages(benchmark: str, variant: Variant) -> tuple[float, ...]:
    """The figures that a run with a full shuffle compares with, where the paper's are peaks."""
    is_listed = benchmark == "nq320k" and variant.is_the_papers and not variant.values
    return _NQ320K_AVERAGES.get((str(variant.model), variant.docids), ()) if is_listed else ()


def paper_figures(benchmark: str, experiment: str, variant: Variant) -> tuple[float, ...]:
    """Hits@1, then Hits@10, as far as the paper gives them in numbers."""
    benchmark, key = benchmark.removesuffix("_paper"), (str(variant.model), variant.docids)
    if variant == Variant(DUAL_ENCODER, "base", ""):
        return rival_figures(benchmark, DUAL_ENCODER)
    if not variant.is_the_papers:
        return ()
    if experiment == "methods" and (benchmark, variant.model) == ("nq100k", "base"):
        return (_METHODS[str(variant.values[0][1]) if variant.values else "inputs2targets"],)
    table = _ZERO_SHOT if variant.values == _NO_QUERIES else {} if variant.values else _SUPERVISED
    return (
        table[key][_BENCHMARKS.index(benchmark)]
        if key in table and benchmark in _BENCHMARKS
        else ()
    )
