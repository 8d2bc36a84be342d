"""Reads a table as people really save it, and names the file, line and column of whatever is wrong."""

import contextlib
import csv
import functools
import io
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Longs
from podberth_model.errors import InputError
from podberth_model.tables.files import Text, read_texts

log = logging.getLogger(__name__)

HEADER_WITHIN = 20  # lines
LARGEST = 1e13
LONGEST_CELL = 1000  # characters, in a column that is read
_SUMS = ("total", "totals", "grandtotal", "sum")
_AMBIGUOUS = "could be a decimal or have a thousands separator; write plain digits"
_SEPARATORS = (",", ";", "\t", "|", " ")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)|```")  # but #DIV/0! is a spreadsheet's error
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f\u2019])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")


class NoHeaderError(InputError):
    """The file is not a table of the wanted kind."""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.replace("%", "pct")).casefold()


class Table:
    """The rows under the first header that has all the columns of one of `forms`.

    A bad row is an error. With `lenient`, it is noted in `problems` instead, and is not among the `sound`.
    """

    def __init__(self, text: Text, *forms: Sequence[str], lenient: bool = False) -> None:
        self.name, self._lenient = text.name, lenient
        self.problems: dict[int, str] = {}  # by line
        separator, header_line, header = self._find_header(text, forms)
        names = [_plain(name) for name in header]
        self._columns = {name: place for place, name in enumerate(names) if name}
        self._repeated = {name for name in self._columns if names.count(name) > 1}
        self._separator, self._unread = separator, dict(zip(names, header, strict=True))
        self._rows: list[list[str]] = []
        self._lines: list[int] = []
        width = max(self._columns.values()) + 1
        first = 1  # A row that has a quoted line break ends on a later line.
        for line, row in self._parse(text, separator):
            if line > first and _swallows_rows(row, separator, width):
                self._fail(first, "opens a quote that runs over the rows after it")
                row = []
            first = line + 1
            if line <= header_line or row == header or _is_filler(row):
                continue
            if len(row) > width and "".join(row[width:]).strip():
                self._fail(line, f"has {len(row)} fields, and the header has {width}")
            self._rows.append(row if len(row) >= width else row + [""] * (width - len(row)))
            self._lines.append(line)
        if not (self._rows or lenient):
            raise InputError(f"{self.name}: has a header and no rows")
        if len(self._rows) > 2 and _plain(self._rows[-1][0]) in _SUMS:
            self._fail(self._lines[-1], "is a row of totals; delete it")

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def sound(self) -> NDArray[np.bool_]:
        return np.array([line not in self.problems for line in self._lines], np.bool_)

    def has(self, *columns: str) -> bool:
        return all(_plain(column) in self._columns for column in columns)

    def texts(self, column: str) -> NDArray[np.str_]:
        """Return a column as text; all empty if the table lacks it."""
        cells = [cell.strip() for cell in self._cells(column)]
        # The array gives every cell the room of the longest.
        short = np.array([len(cell) <= LONGEST_CELL for cell in cells], np.bool_)
        self.require(short, column, f"is longer than the limit of {LONGEST_CELL:,} characters")
        return np.array([cell if len(cell) <= LONGEST_CELL else "" for cell in cells], np.str_)

    def matches(self, column: str, pattern: str) -> NDArray[np.bool_]:
        """Return which cells match as a whole, in any letter case."""
        match = re.compile(pattern, re.IGNORECASE).fullmatch
        return np.array([bool(match(cell.strip()[:LONGEST_CELL])) for cell in self._cells(column)], np.bool_)

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Forget the other rows."""
        self._rows, self._lines = list(compress(self._rows, wanted)), list(compress(self._lines, wanted))

    def strip(self, column: str, pattern: str) -> None:
        """Take what matches, such as a unit, out of a column's cells."""
        if (place := self._columns.get(_plain(column))) is not None:
            for row in self._rows:
                row[place] = (
                    re.sub(pattern, "", row[place]) if len(row[place]) <= LONGEST_CELL else "too long"
                )
        self.__dict__.pop("_has_decimal_commas", None)

    def numbers(self, column: str, *, default: float | None = None, positive: bool = False) -> Floats:
        """Return a column of numbers that are not negative. With a default, it may be empty or absent."""
        cells = self._cells(column)
        if self._has_decimal_commas:
            self._refuse_dotted(column)
        try:
            values = np.array(cells, dtype=np.float64)
            blank = np.zeros(len(cells), bool)
        except ValueError:
            blank = np.array([not cell.strip() for cell in cells])
            self.require(~blank | (default is not None), column, "is empty")
            values = self._spelt_numbers(column, cells)
        self.require(blank | np.isfinite(values), column, "is not a number")
        self.require(
            blank | (values > 0 if positive else values >= 0),
            column,
            "must be above 0" if positive else "is negative",
        )
        self.require(blank | (values <= LARGEST), column, f"is above the limit of {LARGEST:g}")
        return values if default is None else np.where(blank, default, values)

    def integers(self, column: str, *, default: int | None = None, positive: bool = False) -> Longs:
        values = self.numbers(column, default=default, positive=positive)
        self._refuse_dotted(column)
        self.require(values == np.floor(values), column, "is not a whole number")
        return values.astype(np.int64)

    def warn_of_unread_columns(self) -> None:
        """In a file that the user wrote, one may be misspelt."""
        if names := [repr(name[:40]) for plain, name in self._unread.items() if plain]:
            log.warning("%s: these columns are ignored: %s", self.name, ", ".join(names[:20]))

    def require(self, sound: NDArray[np.bool_], column: str, problem: str) -> None:
        """Fail each row that is not sound."""
        cells = [] if sound.all() else self._cells(column)
        for row in np.flatnonzero(np.logical_not(sound)).tolist():
            self._fail(self._lines[row], f"{cells[row].strip()[:40]!r} {problem}", column)

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        numbers = (cell for row in self._rows[:1000] for cell in row if "," in cell)
        return self._separator != "," and any(re.fullmatch(r"\s*[\d.]+,\d+\s*", cell) for cell in numbers)

    def _refuse_dotted(self, column: str) -> None:
        dotted = [bool(re.fullmatch(r"\s*[1-9]\d{0,2}\.\d{3}\s*", cell)) for cell in self._cells(column)]
        self.require(~np.array(dotted, np.bool_), column, _AMBIGUOUS)

    def _spelt_numbers(self, column: str, cells: list[str]) -> Floats:
        """Read decimal commas and thousands separators, where the column shows which is which."""
        cells = [cell.strip() for cell in cells]
        doubtful = np.array([bool(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)) for cell in cells])
        comma_is_decimal = any(re.search(r",(\d{1,2}|\d{4,})$|^0,|\d{4},|\..*,", cell) for cell in cells)
        if not comma_is_decimal and not any(re.search(r",.*[,.]", cell) for cell in cells):
            self.require(~doubtful, column, _AMBIGUOUS)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            grouped = _GROUPED.fullmatch(cell)
            if grouped and grouped[1] != ("," if comma_is_decimal else "."):
                cell = cell.replace(grouped[1], "")
            with contextlib.suppress(ValueError):
                values[row] = float(cell.replace(",", ".") if comma_is_decimal else cell)
        return values

    def _cells(self, column: str) -> list[str]:
        if _plain(column) in self._repeated:
            raise InputError(f"{self.name}: the header has the column {column} twice")
        self._unread.pop(_plain(column), None)
        place = self._columns.get(_plain(column))
        return [""] * len(self) if place is None else [row[place] for row in self._rows]

    def _fail(self, line: int, problem: str, column: str = "") -> None:
        message = f"{self.name}, line {line}{f', column {column}' if column else ''}: {problem}"
        if not self._lenient:
            raise InputError(message)
        self.problems.setdefault(line, message)

    def _parse(self, text: Text, separator: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(text.content, newline=""), delimiter=separator, skipinitialspace=True, strict=False
        )
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error as error:
            self._fail(reader.line_num, str(error))

    def _find_header(self, text: Text, forms: Sequence[Sequence[str]]) -> tuple[str, int, list[str]]:
        start = Text(text.name, text.content[:65_536])
        missing = list(forms[0])
        for separator in _SEPARATORS:
            for line, row in islice(self._parse(start, separator), HEADER_WITHIN):
                names = set(map(_plain, row))
                for form in forms:
                    lacking = [column for column in form if _plain(column) not in names]
                    if not lacking:
                        return separator, line, row
                    missing = min(missing, lacking, key=len)
        wanted = " or ".join(f"({', '.join(form)})" for form in forms)
        raise NoHeaderError(
            f"{self.name}: no header with the column {missing[0]}; the columns needed are {wanted}"
        )


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    later = (line for cell in row for line in cell.splitlines()[1:])
    return any(line.count(separator) >= width - 1 or _has_number(line.split(separator)) for line in later)


def _has_number(cells: list[str]) -> bool:
    return any(re.fullmatch(r"\s*\d[\d.,]*\s*", cell) for cell in cells)


def _is_filler(row: list[str]) -> bool:
    if row and _COMMENT.match(row[0]):  # A name may begin with # too.
        return row[0] == "#" or not _has_number(row[1:])
    return not row or not (row[0].strip() or "".join(row).strip())


def read_tables(path: Path, *forms: Sequence[str], lenient: bool = False) -> Iterator[Table]:
    """Yield the tables of the wanted kind. A folder or archive may hold other files too."""
    found, refusal = False, None
    for text in read_texts(path):
        try:
            table = Table(text, *forms, lenient=lenient)
        except NoHeaderError as error:
            refusal = refusal or error
        else:
            found = True
            yield table
    if not found and refusal:
        raise refusal


def read_table(path: Path, *forms: Sequence[str], lenient: bool = False) -> Table:
    """Return the one table of the wanted kind."""
    first, *others = islice(read_tables(path, *forms, lenient=lenient), 2)
    if others:
        raise InputError(f"{path}: holds several such tables ({first.name}, {others[0].name}); name one")
    return first
