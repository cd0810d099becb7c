"""Rewrites numbers such as 3,2 and 1,234.5 as plain ones, and never guesses what 1,234 means."""

import re
from collections.abc import Mapping, Sequence

from streamlr.errors import SourceError

SPACERS = " '\u00a0\u2009\u202f\u2019"  # stand between thousands, whatever the decimal mark


def _pattern(mark: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian way: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:(?:,\d\d)*[{thousands}{SPACERS}]\d{{3}})+"
    if mark == ",":
        grouped = grouped.replace(r"(?:,\d\d)*", "")
    fraction = rf"[{mark}]\d+"
    number = rf"(?:(?:{grouped}|\d+)(?:{fraction})?|{fraction})"
    return re.compile(rf"[-+\u2212]?{number}(?:[eE][-+]?\d+)?", re.ASCII)


WRITTEN_WITH = {".": _pattern(".", ","), ",": _pattern(",", ".")}
TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", "," + SPACERS),
    ",": str.maketrans("\u2212,", "-.", "." + SPACERS),
}
NOT_PLAIN = re.compile(rf"[,{SPACERS}](?<![^\d\n+-].)\d", re.ASCII)


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in WRITTEN_WITH.values())


class Numbers:
    """Settles the file's decimal mark at the first rows that show it."""

    def __init__(self, mark: str | None, delimiter: str) -> None:
        self.mark = mark
        self._given = mark is not None
        self._comma_separated = delimiter == ","

    def settle(self, columns: Mapping[str, Sequence[str]]) -> None:
        if self.mark is not None:
            return
        cells = {cell for column in columns.values() for cell in column}
        votes = [_mark_shown_by(cell) for cell in cells if "." in cell or "," in cell]
        if "." in votes or "," in votes:
            self.mark = max(".,", key=votes.count)
        elif self._comma_separated and any("." in cell and _is_ambiguous(cell) for cell in cells):
            self.mark = "."

    def rewrite(self, name: str, cells: list[str], line_numbers: Sequence[int]) -> list[str]:
        text = "\n".join(cells)
        if not ((self.mark != "." and "." in text) or _may_be_local(text)):
            return cells
        distinct = dict.fromkeys(cells)
        shown = {cell: _mark_shown_by(cell) for cell in distinct}
        contradicted = not self._given and bool(set(shown.values()) - {None, self.mark})
        plain = {}
        for cell, mark in shown.items():
            in_doubt = self.mark is None or (contradicted and self.mark not in cell)
            if in_doubt and _is_ambiguous(cell):
                raise SourceError(
                    f"line {line_numbers[cells.index(cell)]}: {cell} in column {name!r} could "
                    "have a decimal mark or a thousands separator. Say which mark is the "
                    "decimal one, with --decimal . or --decimal ,"
                )
            mark = mark or self.mark or "."
            matches = WRITTEN_WITH[mark].fullmatch(cell)
            plain[cell] = cell.translate(TO_PLAIN[mark]) if matches else cell
        return list(map(plain.__getitem__, cells))


def _may_be_local(text: str) -> bool:
    return any(sign in text for sign in "," + SPACERS) and NOT_PLAIN.search(text) is not None


def _mark_shown_by(cell: str) -> str | None:
    """The decimal mark with which alone this cell is a number."""
    if cell.count(".") > 1 and "," not in cell:
        return None  # as likely an IP address or a version
    with_point = WRITTEN_WITH["."].fullmatch(cell) is not None
    with_comma = WRITTEN_WITH[","].fullmatch(cell) is not None
    if with_point == with_comma:
        return None
    return "." if with_point else ","


def _is_ambiguous(cell: str) -> bool:
    has_mark = "." in cell or "," in cell
    return has_mark and all(pattern.fullmatch(cell) for pattern in WRITTEN_WITH.values())
