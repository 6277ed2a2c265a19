"""The DSI's SeqIO tasks and their mixture, on the data folder that gin's `DATA_DIR` names.

Importing this registers the mixture `dsi`, which takes any data folder, and reads no data. Each
benchmark registers the same tasks under its own name.
"""

import functools

import seqio

from dsi_t5x.mixture import metrics, preprocessors, sources
from dsi_t5x.mixture.cache import FolderTask
from dsi_t5x.mixture.rates import BoundRate
from dsi_t5x.mixture.sources import FolderSource, documents_with_docids
from dsi_t5x.mixture.vocabularies import FEATURES

__all__ = ["FEATURES", "documents_with_docids", "register"]

add_task = functools.partial(seqio.TaskRegistry.add, task_cls=FolderTask, output_features=FEATURES)


def register(name: str) -> None:
    """Adds the mixtures `NAME` and `NAME_eval` and their tasks, unless they are there."""
    if name in seqio.MixtureRegistry.names():
        return

    # Indexing: a document, as the paper represents it, and its docid.
    add_task(
        f"{name}_indexing",
        source=FolderSource(sources.DOCUMENTS, name),
        preprocessors=[
            preprocessors.tokenize_documents,
            seqio.CacheDatasetPlaceholder(),
            preprocessors.target_docid,
            preprocessors.represent_document,
            preprocessors.apply_indexing_method,
        ],
    )

    # Chunks: a random run of a document's tokens, and its docid (Pradeep et al. 2023).
    add_task(
        f"{name}_chunks",
        source=FolderSource(sources.DOCUMENTS, name),
        preprocessors=[
            preprocessors.tokenize_documents,
            seqio.CacheDatasetPlaceholder(),
            preprocessors.target_docid,
            preprocessors.take_random_run,
            preprocessors.add_document_prompt,
        ],
    )

    # Retrieval: a query, judged or generated, and the docid of a document that answers it.
    for task, pairs in {
        "retrieval": sources.JUDGED_PAIRS,
        "generated": sources.GENERATED_PAIRS,
    }.items():
        add_task(
            f"{name}_{task}",
            source=FolderSource(pairs, name),
            preprocessors=[
                preprocessors.tokenize_queries,
                seqio.CacheDatasetPlaceholder(),
                preprocessors.target_docid,
                preprocessors.cut_query,
                preprocessors.add_query_prompt,
                preprocessors.draw_negatives,
            ],
        )

    tasks = ("indexing", "retrieval", "chunks", "generated")
    seqio.MixtureRegistry.add(name, [(f"{name}_{task}", BoundRate(task)) for task in tasks])

    # What is decoded and scored: a split's queries, and a sample of the documents.
    add_task(
        f"{name}_queries",
        source=FolderSource(sources.QUERIES, name),
        preprocessors=[preprocessors.read_as_query],
        postprocess_fn=metrics.to_ids,
        metric_fns=[metrics.hits],
    )
    add_task(
        f"{name}_documents",
        source=FolderSource(sources.DOCUMENT_SAMPLE, name),
        preprocessors=[preprocessors.read_as_document],
        postprocess_fn=metrics.to_ids,
        metric_fns=[metrics.indexing_accuracy],
    )
    scored = [f"{name}_queries", f"{name}_documents"]
    seqio.MixtureRegistry.add(f"{name}_eval", scored, default_rate=1.0)


register("dsi")
