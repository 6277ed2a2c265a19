"""What the user says about their input. It always wins over what a file looks like."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any, Self

from dsi_t5x.app.arguments import Globs, PerKind
from dsi_t5x.app.corpus.columns import LAYOUTS, ROLES, Columns, Layout
from dsi_t5x.app.corpus.formats.delimited import DIALECTS
from dsi_t5x.errors import DsiError

FORMATS = (*DIALECTS, "lines", "jsonl", "json", "mapping", "parquet", "trec", "text")
_KINDS = tuple(layout.kind for layout in LAYOUTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: Columns = dataclasses.field(default_factory=dict)
    formats: Mapping[str, str] = dataclasses.field(default_factory=dict)
    encodings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    word_comments: bool = False
    min_grade: int = 1
    accept_mismatch: bool = False

    @classmethod
    def of(
        cls,
        main: str,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        include: Globs = (),
        exclude: Globs = (),
        min_grade: int = 1,
        accept_mismatch: bool = False,
        word_comments: bool = False,
        **others: object,
    ) -> Self:
        """Checks the options for reading. A bare format or encoding is for the `main` kind."""
        formats, encodings = (
            _named(name, {main: value} if isinstance(value, str) else value, _KINDS)
            for name, value in (("format", format), ("encoding", encoding))
        )
        for name in set(formats.values()).difference(FORMATS):
            raise DsiError(f"there is no format {name!r}; choose from {', '.join(FORMATS)}")
        for name in encodings.values():
            try:
                io.TextIOWrapper(io.BytesIO(), name)
            except (LookupError, ValueError) as error:
                raise DsiError(f"there is no encoding {name!r}; try cp1252 or utf-16") from error
        if type(min_grade) is not int or min_grade < 1:
            raise DsiError(f"min_grade is {min_grade!r}; give a whole number above zero")
        return cls(
            columns=_named("column role", columns, ROLES),
            formats=formats,
            encodings=encodings,
            include=strings("include", include),
            exclude=strings("exclude", exclude),
            word_comments=bool(word_comments),
            min_grade=min_grade,
            accept_mismatch=accept_mismatch,
        )

    def joined(self, later: Self, is_folder: bool) -> Self:
        """These options and then the `later` ones. Globs add up, and are for folders alone."""
        globs = lambda old, new: tuple(dict.fromkeys([*old * is_folder, *new]))
        return dataclasses.replace(
            self,
            columns={**self.columns, **later.columns},
            formats={**self.formats, **later.formats},
            encodings={**self.encodings, **later.encodings},
            include=globs(self.include, later.include),
            exclude=globs(self.exclude, later.exclude),
            word_comments=self.word_comments or later.word_comments,
        )

    def layout(self, usual: Layout) -> Layout:
        """One kind of record, as the user says that it is laid out."""
        return dataclasses.replace(
            usual,
            named={role: self.columns[role] for role in usual.usual if role in self.columns},
            format=self.formats.get(usual.kind),
            encoding=self.encodings.get(usual.kind),
            word_comments=self.word_comments,
        )


USUAL = ReadOptions()


def strings(name: str, value: Any) -> tuple[str, ...]:
    """One string or several, as a tuple."""
    try:
        values = (value,) if isinstance(value, str) else tuple(value or ())
    except TypeError:
        values = (value,)
    if isinstance(value, Mapping) or not all(isinstance(item, str) for item in values):
        raise DsiError(f"{name} is {value!r:.40}; give a string or a list of strings")
    return values


def _named(what: str, values: object, names: Sequence[str]) -> dict[str, str]:
    if not isinstance(values := values or {}, Mapping):
        raise DsiError(f"{values!r:.40} names no {what}; give a dict, with keys like {names[0]!r}")
    for name in values.keys() - set(names):
        raise DsiError(f"there is no {what} for {name!r}; choose from {', '.join(names)}")
    return {name: str(value) for name, value in values.items()}
