"""Cuts a stream of lines into pieces that hold whole batches of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from streamlr.batch import Table
from streamlr.errors import Reject
from streamlr.files.lines import Lines

MIN_ROWS = 4096  # fewer would not repay the fixed cost of a delivery


@dataclass(frozen=True)
class Piece:
    content: Sequence[bytes] | Table
    lines: Lines  # all that it used up, blank ones too
    line_numbers: Sequence[int]  # of each row, whether good or rejected
    rejects: Sequence[Reject] = ()


class Splitter(Protocol):
    def appetite(self) -> int:
        """How many rows it would like to split at once."""

    def split(self, lines: Lines, count: int, final: bool) -> Piece:
        """The first `count` rows, or as many as there are. `final` if no more lines will come."""


def whole_batches(rows: int, batch_size: int) -> int:
    return max(1, rows // batch_size) * batch_size


def cut(
    runs: Iterable[Lines | None], splitter: Splitter, batch_size: int, max_bytes: int
) -> Iterator[Piece]:
    """None in `runs` is a pause. Rows short of a batch go out when a pause finds them waiting."""
    held: list[Lines] = []
    held_lines = held_bytes = 0
    needed = 1
    idle = False
    for run in chain(runs, [_END]):
        final, paused = run is _END, run is None
        if run:
            held.append(run)
            held_lines += len(run)
            held_bytes += len(run.text)
        if not held or not (final or paused or held_lines >= needed or held_bytes > max_bytes):
            idle = idle or paused
            continue

        lines = Lines.join(held)
        flush = final or (paused and idle)
        idle = idle or paused
        while lines:
            count = needed = whole_batches(splitter.appetite(), batch_size)
            overfull = len(lines.text) > max_bytes
            if len(lines) < count and not (final or paused or overfull):
                break
            count = min(count, whole_batches(len(lines), batch_size))
            fitting = lines[: max(1, lines.within(max_bytes))] if overfull else lines
            piece = splitter.split(fitting, count, final and not overfull)
            if len(piece.line_numbers) < count and not (flush or overfull):
                needed = len(lines) + count  # some lines were blank, or parts of one row
                break
            if not piece.lines and overfull:
                piece = splitter.split(fitting, count, final=True)  # the row can never close
            if not piece.lines:
                break
            yield piece
            lines = lines[len(piece.lines) :]
            idle = idle and flush
        held = [lines] if lines else []
        held_lines, held_bytes = len(lines), len(lines.text)


_END = Lines.of(b"", 0)
