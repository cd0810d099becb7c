"""Knows a file by its content, so that no row is learned twice whatever the file is called."""

import logging
from collections.abc import Iterable, Sequence
from zlib import crc32

import numpy as np

from streamlr.batch import Ints
from streamlr.errors import SourceError
from streamlr.files.lines import Lines
from streamlr.source import FilePosition

log = logging.getLogger(__name__)

HEAD_LINES = 2  # a header and one row
MAX_SAMPLES = 16
SAMPLE_LINES = 8  # long enough that unrelated files do not share such a run by chance
NO_SAMPLE = 0  # stands for a run that the end of a delivery cut in two


def start_of(name: str) -> FilePosition:
    return FilePosition(rows=0, digest="0", name=name)


def advance(position: FilePosition, lines: Lines) -> FilePosition:
    """The position after `lines`, which come next in the file."""
    rows = position.rows + len(lines)
    head = position.head + tuple(map(crc32, lines[: HEAD_LINES - len(position.head)]))

    # Samples stay evenly spread: whenever the gap between them doubles, every other one goes.
    gap = _sample_gap(rows)
    samples = list(position.samples[:: gap // _sample_gap(position.rows)])
    for line in range(len(samples) * gap + HEAD_LINES, rows, gap):
        start = line - position.rows
        found = _fingerprints(lines[start : start + SAMPLE_LINES])
        samples.append(int(found[0]) if len(found) else NO_SAMPLE)
    return FilePosition(rows, _digest(position, lines), position.name, head, tuple(samples))


def find_start(
    runs: Iterable[Lines | None], known: Sequence[FilePosition], name: str, relearn: bool
) -> FilePosition | None:
    """The longest known position that the file starts with. None in `runs` is a pipe's pause."""
    ahead = sorted(known, key=lambda position: -position.rows)
    enough_rows = 2 * ahead[0].rows  # leaves room for rows that an edit inserted
    samples = np.array([sample for position in known for sample in position.samples], np.intp)
    samples_seen: set[int] = set()
    here = start_of(name)
    match = None

    for lines in runs:
        if lines is None:
            if not any(_same_head(here, position) for position in ahead):
                break  # a live stream of new rows must not be kept waiting
            continue
        while ahead and ahead[-1].rows <= here.rows + len(lines):
            position = ahead.pop()
            if _digest(here, lines[: position.rows - here.rows]) == position.digest:
                match = position
        samples_seen.update(samples[np.isin(samples, _fingerprints(lines))].tolist())
        here = advance(here, lines)
        if here.rows >= enough_rows or (match and not ahead):
            break

    if match:
        log.info("%s: skipping lines 1 to %d, which were learned before", name, match.rows)
    for position in known:
        if position.rows > (match.rows if match else 0):
            _check_overlap(position, samples_seen, name, match, relearn)
    return match


def _check_overlap(
    learned: FilePosition, seen: set[int], name: str, match: FilePosition | None, relearn: bool
) -> None:
    """Refuse a file that differs from a learned one, yet would have most of it learned again."""
    skipped = -(-match.rows // _sample_gap(learned.rows)) if match else 0
    samples = set(learned.samples[skipped:]) - {NO_SAMPLE}
    share = len(samples & seen) / max(1, len(samples))
    same_name = learned.name == name
    if not relearn and (share > 0.75 or (same_name and share >= 0.5)):
        raise SourceError(
            f"it looks like an edited copy of {learned.name}, whose first {learned.rows:,} lines "
            "were learned before, and a model cannot unlearn rows. Train on only the new rows, "
            "use new --checkpoints, or pass --relearn to count the old rows twice"
        )
    if share > 0:
        log.warning("%s repeats some rows of %s; they count again", name, learned.name)
    elif same_name and not match:
        log.warning("%s differs from what was learned under that name; reading all of it", name)


def _digest(position: FilePosition, lines: Lines) -> str:
    return f"{crc32(lines.text, int(position.digest, 16)):x}"


def _same_head(one: FilePosition, other: FilePosition) -> bool:
    return all(a == b for a, b in zip(one.head, other.head, strict=False))


def _sample_gap(rows: int) -> int:
    gap = SAMPLE_LINES
    while gap * MAX_SAMPLES < rows:
        gap *= 2
    return gap


def _fingerprints(lines: Lines) -> Ints:
    """A number for each run of SAMPLE_LINES lines, which does not depend on where it stands."""
    if len(lines) < SAMPLE_LINES:
        return np.empty(0, np.intp)
    checksums = np.fromiter(map(crc32, lines), np.intp, len(lines))
    return np.convolve(checksums, 3 ** np.arange(SAMPLE_LINES), mode="valid")
