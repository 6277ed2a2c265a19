"""An index as a PyTerrier retriever. It needs the `pyterrier` extra."""

import pandas as pd
import pyterrier as pt

from dsi_t5x.app.corpus.reader import PathLike
from dsi_t5x.app.index import Index

__all__ = ["DsiRetriever"]

_ADDED = ["docno", "score", "rank", "title", "text"]


class DsiRetriever(pt.Transformer):
    """From a frame of `qid` and `query` to each query's best `num_results` documents."""

    def __init__(self, index: Index | PathLike, num_results: int = 10) -> None:
        self.index = index if isinstance(index, Index) else Index.load(index)
        self.num_results = num_results

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        pt.validate.query_frame(inp, ["query"])
        topics = inp.drop(columns=_ADDED, errors="ignore")
        rankings = self.index.search_many(topics["query"].tolist(), self.num_results)
        rows = [
            (*topic, hit.id, hit.score, rank, hit.title, hit.text)
            for topic, hits in zip(topics.itertuples(index=False), rankings, strict=True)
            for rank, hit in enumerate(hits)
        ]
        return pd.DataFrame(rows, columns=[*topics.columns, *_ADDED])

    def __repr__(self) -> str:
        return "DSI"
