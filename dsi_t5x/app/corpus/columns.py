"""Which of a file's columns, or of a record's fields, plays which role."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dsi_t5x import console
from dsi_t5x.app.corpus.fields import WrittenNumber, to_list
from dsi_t5x.errors import DsiError

Columns = Mapping[str, str]
"""The user's word on which column plays a role, such as `{"text": "body"}`."""
NO_COLUMN = "none"
_A_LINE = {"generated": "the next document's query", "histories": "a user and their items"}
_RATING = re.compile(r"\d(?:[.,]\d+)?|10")
_TIMESTAMP = re.compile(r"\d{9}|\d{4}[-/]\d|\w[-/. ,]+\d{4}")
_ASIN = re.compile(r"[\dB][\dA-Z]{9}")


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The roles in one kind of record."""

    kind: str
    usual: Mapping[str, str]
    """Each role's usual names. The first wins over the others, of which a file may have one."""
    needed: tuple[str, ...]
    headerless: Callable[..., Sequence[str]] = lambda *rows: ()
    """The names of the columns, from the first rows of a table with no header. Empty if unclear."""
    is_main: bool = False
    """Whether a bare `--format` or `--encoding` is for it, in every command that reads it."""
    named: Columns = dataclasses.field(default_factory=dict)
    format: str | None = None
    encoding: str | None = None
    """These three are the user's word, where they gave it."""
    word_comments: bool = False

    def flag(self, option: str, value: str) -> str:
        """How the user would give an option for this kind of input, in any command."""
        return f"--{option} {'' if self.is_main else f'{self.kind}='}{value}"

    @property
    def has_text(self) -> bool:
        return self.kind in (DOCUMENTS.kind, QUERIES.kind)

    @property
    def names(self) -> set[str]:
        """The columns that the user has named or numbered."""
        return set(self.named.values()) - {NO_COLUMN}

    @property
    def is_numbered(self) -> bool:
        return "".join(self.names).isdecimal()

    @property
    def numbering(self) -> str:
        """The remedy for columns that have no names."""
        roles = [role for n, role in enumerate(self.usual) if n < 2 or role in ("time", "score")]
        flags = " ".join(f"--column {role}=N" for role in roles if role in ROLES)
        if meaning := _A_LINE.get(self.kind):
            flags += f", or give {self.flag('format', 'lines')} if each line is {meaning}"
        return f"number the columns with {flags}" if flags else "remove the other columns"

    def roles_among(self, names: Sequence[str]) -> set[str]:
        return {role for role in self.usual if self.candidates(role, names)}

    def candidates(self, role: str, names: Sequence[str]) -> list[str]:
        if self.named.get(role) == NO_COLUMN and role not in self.needed:
            return []
        if role in self.named:
            wanted = [self.named[role]]
        else:
            wanted, taken = self.usual[role].split(), set(map(_plain, self.named.values()))
            names = [name for name in names if _plain(name) not in taken]
        if first := [name for name in names if name.strip().lower() == wanted[0].lower()]:
            return first
        plain = set(map(_plain, wanted))
        return [name for name in names if _plain(name) in plain]

    def choose(self, place: str, names: Sequence[str], or_else: str = "") -> dict[str, str]:
        """The name that plays each role. A role that none plays is left out, if it may be."""
        candidates = _candidates(self, tuple(names))
        for role, found in candidates.items():
            if len(found) > 1:
                cause = f"any of {console.first_few(found)} could be the {role}"
            elif not found and (role in self.needed or self.named.get(role) in self.names):
                wanted = self.named.get(role, self.usual[role].split()[0])
                cause = f'no "{wanted}" among the fields {console.first_few(names)}'
            else:
                continue
            remedy = f"say which with --column {role}=NAME" if role in ROLES else "rename one"
            raise DsiError(f"{place}: {cause}; {remedy}{or_else}")
        return {role: found[0] for role, found in candidates.items() if found}

    def as_record(self, place: str, values: Any) -> dict[str, object]:
        """A row's values by their own names, by their numbers, or in the order of the roles."""
        values = values._asdict() if hasattr(values, "_asdict") else values
        if isinstance(values, Mapping):
            return {str(name): value for name, value in values.items()}
        if isinstance(values, list) and self.is_numbered:
            return {str(number): value for number, value in enumerate(values, start=1)}
        if not isinstance(values, tuple | list) or not 2 <= len(values) <= len(self.usual):
            example = ", ".join(f'"{names.split()[0]}": "..."' for names in self.usual.values())
            raise DsiError(f"{place}: expected a record like {{{example}}}")
        is_reversed = isinstance(values, list) and not self.headerless(list(map(str, values[:2])))
        if self.has_text and (is_reversed or isinstance(values[1], WrittenNumber)):
            remedy = self.numbering if isinstance(values, list) else "map each id to its text"
            raise DsiError(f"{place}: the text may stand before its id; {remedy}")
        names = (self.named.get(role, usual.split()[0]) for role, usual in self.usual.items())
        return dict(zip(names, values, strict=False))

    def pick(self, place: str, row: object) -> dict[str, object]:
        """A row's values by role."""
        fields = self.as_record(place, row)
        return {role: fields[name] for role, name in self.choose(place, list(fields)).items()}


@functools.lru_cache
def _candidates(layout: Layout, names: tuple[str, ...]) -> dict[str, list[str]]:
    return {role: layout.candidates(role, names) for role in layout.usual}


def _plain(name: str) -> str:
    """A name without its letter case, its punctuation, or RecBole's type, as in `user_id:token`."""
    return re.sub(r":(?:token|float)(?:_seq)?\s*$|[^\w\t;,|]|_", "", name.lower())


def _id_and_text(cells: Sequence[str]) -> Sequence[str]:
    """Two columns, unless they look like a text and then its id."""
    if len(cells) != 2:
        return ()
    first, second = (cell.strip() for cell in cells)
    is_reversed = " " in first and " " not in second and len(first) > len(second) > 0
    return () if is_reversed else ("id", "text")


def _queries(cells: Sequence[str], *others: Sequence[str]) -> Sequence[str]:
    """Natural Questions are published as a question and then its answers."""
    if len(cells) == 1:
        return ("text",)
    return () if len(cells[0].split()) > 2 else _id_and_text(cells)


def _documents(cells: Sequence[str], *others: Sequence[str]) -> Sequence[str]:
    """MS MARCO's passages, or its documents. Three columns come in either order."""
    if len(cells) == 4 and cells[1].startswith("http"):
        return "id", "url", "title", "text"
    return _id_and_text(cells)


def _histories(*rows: Sequence[str]) -> Sequence[str]:
    """A line for each user, or for each event: a user, an item, and perhaps a rating and a time."""
    rows = tuple([cell.strip() for cell in row if cell.strip()] for row in rows)
    first, widths = rows[0], set(map(len, rows))
    if len({any(map(str.isdigit, "".join(row))) for row in rows}) > 1:  # One may be a header.
        return ()
    is_listed = len(widths) > 1 or (widths == {2} and any(len(to_list(r[1])) > 1 for r in rows))
    if is_listed and len({row[0] for row in rows}) == len(rows) and " " not in first[0]:
        return "user", "history"
    if widths == {2}:
        return "user", "item"
    if _ASIN.fullmatch(first[0]):  # Amazon's ratings of 2018 have the item first.
        return ()
    if widths == {3} and all(_TIMESTAMP.search(row[2]) for row in rows):
        return "user", "item", "time"
    if widths == {4} and all(_RATING.fullmatch(r[2]) and re.search(r"\d{4}", r[3]) for r in rows):
        return "user", "item", "rating", "time"
    return ()


DOCUMENTS = Layout(
    "documents",
    {
        "id": "_id id docid documentid docno pid passageid corpusid textid",
        "text": "text contents content body passage document context abstract",
        "title": "title headline",
    },
    needed=("text",),
    headerless=_documents,
    is_main=True,
)
_ITEM_IDS = "itemid asin parentasin productid movieid"
ITEMS = dataclasses.replace(
    DOCUMENTS,
    usual={
        "id": f"{DOCUMENTS.usual['id']} item {_ITEM_IDS}",
        "text": f"{DOCUMENTS.usual['text']} description",
        "title": f"{DOCUMENTS.usual['title']} name movietitle",
    },
    needed=("id",),
    is_main=False,
)
"""The documents of a catalogue, of which some have only a title."""
QUERIES = Layout(
    "queries",
    {"query-id": "_id id qid queryid num number", "query": "text query question contents title"},
    needed=("query",),
    headerless=_queries,
)
JUDGEMENTS = Layout(
    "qrels",
    {
        "judged-query": "query-id qid topic",
        "judged-document": "corpus-id docid documentid docno pid passageid",
        "grade": "score grade relevance relevant rel label",
    },
    needed=("judged-query", "judged-document"),
    headerless=lambda cells, *others: {
        2: ("qid", "docid"),
        3: ("qid", "docid", "grade"),
        4: ("qid", "iteration", "docid", "grade"),  # TREC's and MS MARCO's.
    }.get(len(cells), ()),
)
_RUN = "qid", "iteration", "docid", "rank", "score", "tag"
SCORES = Layout(
    "scores",
    {
        "scored-query": JUDGEMENTS.usual["judged-query"],
        "scored-document": f"{JUDGEMENTS.usual['judged-document']} docids pids passageids",
        "score": f"{JUDGEMENTS.usual['grade']} scores teacherscore teacherscores",
    },
    needed=("scored-query", "scored-document", "score"),
    headerless=lambda cells, *others: _RUN if len(cells) == 6 else JUDGEMENTS.headerless(cells),
)
GENERATED = Layout(
    "generated",
    {
        "generated-id": "_id id docid textid",
        "generated-query": "queries predictedqueries query text",
    },
    needed=("generated-id", "generated-query"),
    headerless=lambda cells, *others: ("id", "query") if len(cells) == 2 else (),
)
HISTORIES = Layout(
    "histories",
    {
        "user": "user userid uid reviewerid customerid",
        "item": f"item iid {_ITEM_IDS}",
        "time": "time times timestamp timestamps ts unixreviewtime date dates datetime",
        "history": "history items itemids itemidlist historyitemid itemseq itemsequence",
        "target": "target targetitem targetid next nextitem label answer",
    },
    needed=("user",),
    headerless=_histories,
)
LAYOUTS = DOCUMENTS, QUERIES, JUDGEMENTS, GENERATED, SCORES, HISTORIES
ROLES = tuple(role for layout in LAYOUTS for role in layout.usual)
