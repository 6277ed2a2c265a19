"""A new build of an index with other documents or weights, committed in a single rename."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing.job import digest, document_digests
from dsi_t5x.indexing.lessons import Lessons
from dsi_t5x.models.choice import code_versions, create_model
from dsi_t5x.nn.params import Params
from dsi_t5x.records import Document
from dsi_t5x.store import remote, writer
from dsi_t5x.store.build_folder import BENCHMARK, BULKY
from dsi_t5x.store.manifest import FURTHER, VERSION, SourceRecord, TrainingSummary, read_manifest
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength


def open_for_change(opened: StoredIndex) -> StoredIndex:
    if remote.is_remote(location := opened.location):
        raise DsiError(f"{location} is in a bucket; change a local copy, and copy that there")
    stored = StoredIndex.open(location, checked_at=opened.checked_at)
    if stored.manifest == opened.manifest:
        stored = opened  # It has read the trie and the tokenizer already.
    if stored.manifest.training is None:
        raise DsiError(
            f"{location} is prepared but not trained; change the corpus and prepare it again"
        )
    writer.tidy(Path(location))
    return stored


@dataclasses.dataclass
class Revision:
    """What the new build will hold. Training may still change the weights and the lessons."""

    old: StoredIndex
    table: DocidTable
    documents: Sequence[Document]
    params: Params
    lessons: Lessons
    text_root: str | None
    source: SourceRecord | None
    training: TrainingSummary | None = None
    """In place of the old one, if it has trained."""

    @contextlib.contextmanager
    def committing(
        self, out: Path | None, length: TrainingLength | None, is_taught: bool
    ) -> Iterator[StoredIndex]:
        """Yields the build without its weights, and commits it when the block ends.

        A build that was cut short is taken up again if it began from all the same.
        """
        old, table, contents = self.old, self.table, document_digests(self.documents)
        run = digest([old.manifest.to_json(), self._lessons_digest(length)])
        marker = contents | {"docid table": table.fingerprint, FURTHER: run}
        with writer.new_build(out or Path(old.location), marker) as folder:
            if read_manifest(Path(old.location)) != old.manifest:
                raise DsiError(
                    f"another process has just changed {old.location}; run the command again"
                )
            unchanged = shutil.ignore_patterns(*BULKY, BENCHMARK, writer.MARKER)
            shutil.copytree(old.files.path, folder.path, ignore=unchanged, dirs_exist_ok=True)
            folder.write_corpus(self.documents, table)
            self.lessons.write(folder)
            manifest = dataclasses.replace(
                old.manifest,
                build=folder.path.name,
                settings=self.lessons.settings,
                docid_fingerprint=table.fingerprint,
                documents=len(self.documents),
                passages=len(table.live),
                training_pairs=sum(1 for _ in self.lessons.train.pairs(table.rows)),
                text_root=self.text_root,
                source=self.source,
                splits=tuple(dict.fromkeys([*old.manifest.splits, *self.lessons.splits])),
                version=VERSION,
                inputs=old.manifest.inputs | contents | ({FURTHER: run} if is_taught else {}),
            )
            yield StoredIndex.unfinished(manifest, folder, table, old.tokenizer)
            model = create_model(manifest.settings, old.tokenizer)
            folder.write_weights(model.forget(self.params, table), table.fingerprint)
            shutil.rmtree(folder.examples, ignore_errors=True)
            pairs = sum(map(len, self.lessons.generated.values()))
            training = self.training or manifest.training
            writer.commit(
                folder, dataclasses.replace(manifest, generated_pairs=pairs, training=training)
            )

    def _lessons_digest(self, length: TrainingLength | None) -> str:
        """Of all that decides what a checkpoint holds."""
        if length is None:
            return digest(self.lessons.generated)
        lessons, code = self.lessons, code_versions(self.lessons.settings)
        given = [
            lessons.train.queries,
            lessons.train.grades,
            lessons.generated,
            lessons.teacher_scores,
        ]
        how = [repr(lessons.settings), lessons.seed, lessons.pace, code]
        return digest([*given, *how, length.steps, length.minutes and float(length.minutes)])
