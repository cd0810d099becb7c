"""JSON Lines: each line that is not blank is the value of one message."""

from itertools import islice
from pathlib import Path

from streamlr.errors import SourceError
from streamlr.files.lines import Lines, not_text
from streamlr.files.pieces import MIN_ROWS, Piece


def is_json(name: str, top: Lines) -> bool:
    suffix = Path(name).suffix.lower()
    opening = top.text.lstrip().partition(b"\n")[0].rstrip()
    if suffix in (".csv", ".tsv") and not opening.startswith(b'{"'):
        return False
    if suffix not in (".json", ".jsonl", ".ndjson") and not opening.startswith((b"{", b"[")):
        return False
    if b"\0" in opening[:8]:
        raise not_text(1)
    if opening in (b"[", b"{") or (opening.startswith(b"[") and not opening.endswith(b"]")):
        raise SourceError(
            "it spreads JSON over several lines, and JSON Lines has one record on each. "
            "Convert it with: jq -c 'if type == \"array\" then .[] else . end'"
        )
    return True


class JsonLines:
    def appetite(self) -> int:
        return MIN_ROWS

    def split(self, lines: Lines, count: int, final: bool) -> Piece:
        used = lines[:count]
        values = used.text.split(b"\n")[:-1]
        if all(map(bytes.strip, values)):
            return Piece(values, used, range(used.first, used.first + len(used)))
        filled = ((n, line[:-1]) for n, line in enumerate(lines, lines.first) if line.strip())
        rows = dict(islice(filled, count))
        if len(rows) == count:
            lines = lines[: max(rows) + 1 - lines.first]
        return Piece(list(rows.values()), lines, list(rows))
