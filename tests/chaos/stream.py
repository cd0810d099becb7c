"""Seeded records on a topic, with what it takes to know the right answer."""

import threading
from collections import Counter

import msgspec
import numpy as np

NAMES = [f"x{place}" for place in range(10)]
WEIGHTS, BIAS = np.arange(1.0, 11.0), 5.0
BAD_MESSAGES = [b'{"x0":', None, b"[1, 2]", b'{"x0": 1}', b"\xff\xfe"]
BAD_SHARE = 0.001
BLOCK = 10_000
TRICKLE, TRICKLE_SECONDS = 100, 0.1
Record = msgspec.defstruct("Record", [*NAMES, "target"], gc=False)


def make_rows(random, count):
    x = random.normal(size=(count, len(NAMES)))
    return np.column_stack([x, x @ WEIGHTS + BIAS + random.normal(size=count)]).round(4)


def encode(rows):
    return [msgspec.json.encode(Record(*row)) for row in rows.tolist()]


class Stream:
    """Keeps a trickle going, and sends bursts on request. The producer outlasts any outage."""

    def __init__(self, kafka, seed, partitions):
        self.topic = kafka.create_topic(partitions)
        self.seed, self.partitions = seed, partitions
        self.sent = Counter()  # by partition
        self.bad = set()  # partition and offset
        self._random = np.random.default_rng(seed)
        self._triangle = np.empty((0, len(NAMES) + 2))  # R, of the QR of [1, x, y]
        self._failures = []
        self._producer = kafka.producer(
            compression_type="lz4",
            message_timeout_ms=0,
            reconnect_backoff_max_ms=500,
            topic_metadata_refresh_interval_ms=1000,
            delivery_report_only_error=True,
        )
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._trickle = threading.Thread(target=self._keep_sending, daemon=True)

    def __enter__(self):
        self.send(BLOCK)
        self._trickle.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._trickle.join()

    def offsets(self):
        with self._lock:
            return dict(self.sent)

    def use_partitions(self, count):
        if len(self._producer.list_topics(self.topic, 60).topics[self.topic].partitions) == count:
            self.partitions = count
        return self.partitions == count

    def send(self, count):
        for start in range(0, count, BLOCK):
            with self._lock:
                self._send_block(min(BLOCK, count - start))

    def finish(self, total):
        self.__exit__()
        self.send(total - self.sent.total())
        assert self._producer.flush(120) == 0 and not self._failures, self._failures[:1]

    def least_squares(self):
        """The bias, and then the weights."""
        return np.linalg.lstsq(self._triangle[:, :-1], self._triangle[:, -1])[0]

    def _keep_sending(self):
        while not self._stop.wait(TRICKLE_SECONDS):
            self.send(TRICKLE)

    def _send_block(self, count):
        rows = make_rows(self._random, count)
        is_bad = self._random.random(count) < BAD_SHARE
        partitions = self._random.integers(self.partitions, size=count).tolist()
        while len(self._producer) > 5 * BLOCK and not self._stop.is_set():
            self._producer.poll(0.05)
        if self._stop.is_set():
            self._producer.flush(120)
        for value, bad, partition in zip(encode(rows), is_bad.tolist(), partitions, strict=True):
            if bad:
                value = BAD_MESSAGES[len(self.bad) % len(BAD_MESSAGES)]
                self.bad.add((partition, self.sent[partition]))
            self._producer.produce(self.topic, value, None, partition, self._report)
            self.sent[partition] += 1
        design = np.column_stack([np.ones(count), rows])[~is_bad]
        self._triangle = np.linalg.qr(np.vstack([self._triangle, design]), mode="r")

    def _report(self, error, _):
        if error:
            self._failures.append(error)
