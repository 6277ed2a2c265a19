"""Which of a file's columns, or of a record's fields, plays which role."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dsi_t5x import console
from dsi_t5x.app.corpus.fields import WrittenNumber
from dsi_t5x.errors import DsiError

Columns = Mapping[str, str]
"""The user's word on which column plays a role, such as `{"text": "body"}`."""
NO_COLUMN = "none"


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The roles in one kind of record."""

    kind: str
    usual: Mapping[str, str]
    """Each role's usual names. The first wins over the others, of which a file may have one."""
    needed: tuple[str, ...]
    headerless: Callable[[Sequence[str]], Sequence[str]] = lambda cells: ()
    """The names of the columns, from the first row of a table with no header. Empty if unclear."""
    named: Columns = dataclasses.field(default_factory=dict)
    format: str | None = None
    encoding: str | None = None
    """These three are the user's word, where they gave it."""

    def flag(self, option: str, value: str) -> str:
        """How the user would give an option for this kind of input, in any command."""
        return f"--{option} {'' if self.kind == DOCUMENTS.kind else f'{self.kind}='}{value}"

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
        flags = " ".join(f"--column {role}=N" for role in list(self.usual)[:2] if role in ROLES)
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
    return re.sub(r"[^\w\t;,|]|_", "", name).lower()


def _id_and_text(cells: Sequence[str]) -> Sequence[str]:
    """Two columns, unless they look like a text and then its id."""
    if len(cells) != 2:
        return ()
    first, second = (cell.strip() for cell in cells)
    is_reversed = " " in first and " " not in second and len(first) > len(second) > 0
    return () if is_reversed else ("id", "text")


def _queries(cells: Sequence[str]) -> Sequence[str]:
    """Natural Questions are published as a question and then its answers."""
    if len(cells) == 1:
        return ("text",)
    return () if len(cells[0].split()) > 2 else _id_and_text(cells)


def _documents(cells: Sequence[str]) -> Sequence[str]:
    """MS MARCO's passages, or its documents. Three columns come in either order."""
    if len(cells) == 4 and cells[1].startswith("http"):
        return "id", "url", "title", "text"
    return _id_and_text(cells)


DOCUMENTS = Layout(
    "documents",
    {
        "id": "_id id docid documentid docno pid passageid corpusid textid",
        "text": "text contents content body passage document context abstract",
        "title": "title headline",
    },
    needed=("text",),
    headerless=_documents,
)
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
    headerless=lambda cells: {
        2: ("qid", "docid"),
        3: ("qid", "docid", "grade"),
        4: ("qid", "iteration", "docid", "grade"),  # TREC's and MS MARCO's.
    }.get(len(cells), ()),
)
GENERATED = Layout(
    "generated",
    {
        "generated-id": "_id id docid textid",
        "generated-query": "queries predictedqueries query text",
    },
    needed=("generated-id", "generated-query"),
    headerless=lambda cells: ("id", "query") if len(cells) == 2 else (),
)
HISTORIES = Layout(
    "histories",
    {
        "user": "user userid reviewerid customerid",
        "item": "item items itemid asin parentasin productid movieid",
        "time": "time timestamp unixreviewtime date datetime",
    },
    needed=("user", "item"),
)
ROLES = (*DOCUMENTS.usual, *QUERIES.usual, *JUDGEMENTS.usual, *GENERATED.usual, *HISTORIES.usual)
