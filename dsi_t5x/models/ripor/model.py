"""The ripor model: where it parts from pag."""

from collections.abc import Sequence

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.corpus import Pairs, TokenizedCorpus
from dsi_t5x.models.pag.model import PagModel
from dsi_t5x.models.pag.network import Reading, Words
from dsi_t5x.models.pag.packing import unpack
from dsi_t5x.models.pag.scoring import code_scorer
from dsi_t5x.models.pag.start import Passages, asked_of, wordings
from dsi_t5x.models.pag.table import Docids
from dsi_t5x.models.ripor.network import RiporNetwork
from dsi_t5x.nn.batching import Features
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Bindings, Settings


class RiporModel(PagModel):
    @classmethod
    def implied_settings(cls, settings: Settings) -> Bindings:
        if settings.sets.size:
            raise DsiError("ripor has no sets; bind Sets.size = 0, or use --recipe pag")
        return super().implied_settings(settings)

    def network(self, trie: Trie) -> RiporNetwork:
        settings = self.settings
        return RiporNetwork(
            settings.encoder, settings.codes, settings.network, memory=settings.ripor
        )

    def plain_scorer(self, trie: Trie, asked: Words, reading: Reading) -> Scorer:
        return code_scorer(trie, reading.logits)

    def document_features(self, inputs: Sequence[Sequence[int]]) -> Features:
        """The indexing task trains the words' rows, so a document's text is read as a query is."""
        return self.query_features([self.tokenizer.decode(ids) for ids in inputs])

    def start(self, passages: Passages, encoder: Params, seed: int) -> tuple[Docids, Params]:
        from dsi_t5x.models.ripor import memory  # Search does without SciPy.

        docids, params = super().start(passages, encoder, seed)
        params |= memory.blank(docids.unpacked(self.settings.codes), self.settings, seed)
        return docids, self.taken_in(passages, docids, params)

    def taken_in(self, passages: Passages, docids: Docids, params: Params) -> Params:
        from dsi_t5x.models.ripor import memory

        codes = docids.unpacked(self.settings.codes, first=len(docids.ids) - len(passages.vectors))
        return memory.memorised(params, codes, passages.words(), self.settings.codes.size)

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        from dsi_t5x.models.ripor import memory

        if not gone.documents:
            return params
        size, language = self.settings.codes.size, self.settings.sets.language
        codes = unpack(
            table.extras["codes"][gone.rows_in(table)], size, self.settings.codes.positions
        )
        words = wordings(gone, asked_of(gone, pairs, self.tokenizer), language)
        return memory.memorised(params, codes, words, size, sign=-1)
