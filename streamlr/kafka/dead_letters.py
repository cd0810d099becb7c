"""Forwards rejected messages to a topic, at least once each."""

import time
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import astuple

from streamlr.errors import Reason, SettingsError, SourceError, StreamlrError, Unavailable
from streamlr.kafka.client import Headers, Refused, client_for
from streamlr.kafka.connection import Connection
from streamlr.kafka.topics import require_topic
from streamlr.kafka.writer import QUEUE_BYTES, queued_bytes
from streamlr.source import Message

FLUSH_SECONDS = 5.0
RETRY_SECONDS = 0.1
DETAIL_CHARACTERS = 300


class Form(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: Headers


@dataclass
class Letter:
    message: Message
    labels: Headers
    refusals: int = 0
    failure: StreamlrError | None = None

    def form(self) -> Form:
        """What to send next. The first refusal may be the fault of a neighbour in its batch."""
        _, offset, key, value, headers = astuple(self.message)
        if self.refusals <= 1:
            return Form(value, key, [*headers, *self.labels])
        if self.refusals == 2:
            return Form(None, key, [*headers, *self.labels, ("streamlr.omitted", b"value")])
        if self.refusals == 3:  # a compacted topic demands a key
            omitted = ("streamlr.omitted", b"value,key,headers")
            return Form(None, str(offset).encode(), [*self.labels, omitted])
        raise SourceError(f"--dead-letter-topic takes not even bare headers: {self.failure}")


class DeadLetters:
    def __init__(self, connection: Connection, topic: str) -> None:
        require_topic(connection, topic, "Create it before naming it in --dead-letter-topic.")
        self._topic = topic
        self._open_producer = partial(client_for(connection).producer, connection, topic)
        self._producer = self._open_producer()
        self._producer_failed = False
        self._failed: deque[Letter] = deque()  # the producer holds all other unwritten letters
        self._queued_bytes = 0

    def send(self, source_topic: str, message: Message, reason: Reason, detail: str) -> None:
        """Queue a message. If the queue is full and stays so, raise `Unavailable` instead."""
        if source_topic == self._topic:
            raise SettingsError("--dead-letter-topic must differ from --topic")
        if self._queued_bytes > QUEUE_BYTES:
            self.flush()
        labels = {
            "streamlr.reason": str(reason),
            "streamlr.detail": detail[:DETAIL_CHARACTERS],
            "streamlr.topic": source_topic,
            "streamlr.partition": str(message.partition),
            "streamlr.offset": str(message.offset),
        }
        encoded = [(name, text.encode(errors="replace")) for name, text in labels.items()]
        letter = Letter(message, encoded)
        self._queued_bytes += queued_bytes(*letter.form())
        self._post(letter)

    def flush(self) -> None:
        """Return once every letter is written, or raise `Unavailable` within a few seconds."""
        deadline = time.monotonic() + FLUSH_SECONDS
        while self._producer.flush(max(0, deadline - time.monotonic())):
            if not self._failed:
                self._queued_bytes = 0
                return
            if time.monotonic() > deadline:
                break
            self._retry()
        cause = self._failed[0].failure if self._failed else "the broker has not answered"
        raise Unavailable(f"Dead letters are not yet written to {self._topic!r}: {cause}")

    def close(self) -> None:
        self._producer.close()

    def _retry(self) -> None:
        """Send a refused letter alone, so that another refusal is its own. Others go together."""
        if self._producer_failed:  # after one failure, kafka-python's fails everything alike
            spent, self._producer = self._producer, self._open_producer()
            self._producer_failed = False
            spent.close()
        if self._failed[0].refusals:
            self._post(self._failed[0])
            self._failed.popleft()
            return
        time.sleep(RETRY_SECONDS)
        for _ in range(len(self._failed)):
            if self._failed[0].refusals:
                self._failed.rotate(-1)
            else:
                self._post(self._failed.popleft())

    def _post(self, letter: Letter) -> None:
        def keep(failure: StreamlrError) -> None:
            letter.failure = failure
            letter.refusals += isinstance(failure, Refused)
            self._failed.append(letter)
            self._producer_failed = True

        self._producer.send(*letter.form(), keep)
