"""A second process that reads messages of the usual shape, since parsing holds Python's lock.

It keeps nothing that matters, and ends when the trainer's end of its pipe closes.
"""

import mmap
import os
import select
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import msgspec
import numpy as np

from streamlr.batch import Table
from streamlr.decode.usual import Usual, UsualReader
from streamlr.features.schema import Rules
from streamlr.features.selection import Selection
from streamlr.trainer.memory import tune_memory

PIPE_BYTES = 1 << 20


class Parser:
    """The trainer's end. Its methods raise `OSError` once the process has gone."""

    def __init__(self, rules: Rules) -> None:
        # Messages go through files in memory, in turn, so that asking never waits for the parser.
        self._trays = [os.memfd_create("streamlr") for _ in range(2)]
        self._buffer = bytearray()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, msgspec.json.encode(rules)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=self._trays,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pipesize=PIPE_BYTES,
            start_new_session=True,  # Ctrl-C is for the trainer
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._has_started = False

    def has_started(self) -> bool:
        if not self._has_started and select.select([self._replies], [], [], 0)[0]:
            self._has_started = _receive(self._replies)
        return self._has_started

    def ask(self, values: Sequence[bytes | None]) -> None:
        """At most two questions may be unanswered."""
        self._trays.reverse()
        msgspec.msgpack.Encoder().encode_into(values, self._buffer)
        if os.pwrite(self._trays[0], self._buffer, 0) < len(self._buffer):
            raise OSError("there is no memory for its messages")
        _send(self._requests, (self._trays[0], len(self._buffer)))

    def answer(self) -> Usual | None:
        """For the oldest question. None if the caller must read those messages itself."""
        reply = _receive(self._replies)
        if reply is None:
            return None
        origins, cells, misfits = reply
        columns = {n: np.frombuffer(c) if isinstance(c, bytes) else c for n, c in cells.items()}
        return Usual(Table(columns, np.frombuffer(origins, np.intp)), misfits)

    def close(self) -> None:
        for tray in self._trays:
            os.close(tray)
        self._process.kill()
        with suppress(OSError), self._process:
            pass


def serve(rules: Rules, requests: IO[bytes], replies: IO[bytes]) -> None:
    reader = UsualReader(Selection(rules))
    _send(replies, True)
    while True:
        tray, size = _receive(requests)
        with mmap.mmap(tray, size, mmap.MAP_SHARED | mmap.MAP_POPULATE) as data:
            table, misfits = reader.read(msgspec.msgpack.decode(data), size)
        try:
            _send(replies, table and (table.origins, table.columns, misfits))
        except OverflowError:  # MessagePack has no integer of over 64 bits
            _send(replies, None)


def _send(pipe: IO[bytes], value: object) -> None:
    data = msgspec.msgpack.encode(value, enc_hook=memoryview)
    pipe.write(len(data).to_bytes(8))
    pipe.write(data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    try:
        return msgspec.msgpack.decode(pipe.read(int.from_bytes(pipe.read(8))))
    except msgspec.DecodeError:
        raise BrokenPipeError("the other process has ended") from None


if __name__ == "__main__":
    tune_memory()
    with suppress(BrokenPipeError):
        serve(msgspec.json.decode(sys.argv[1], type=Rules), sys.stdin.buffer, sys.stdout.buffer)
    os._exit(0)  # Python would try to flush the broken pipe again
