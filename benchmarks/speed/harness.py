"""Runs contestants in turn, each in a new process, and compares them pair by pair."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from tests.broker import Kafka

LEARNED = 0.9  # the R² that every contestant must reach


@dataclass(frozen=True)
class Result:
    records: int
    seconds: float
    cpu_seconds: float
    r_squared: float | None = None
    peak_mb: float = 0.0
    p99_ms: float | None = None

    @property
    def rate(self):
        return self.records / self.seconds


class Stopwatch:
    def __init__(self):
        self.start = time.perf_counter(), time.process_time()

    def read(self):
        return time.perf_counter() - self.start[0], time.process_time() - self.start[1]


def peak_mb(process="self"):
    """Not `ru_maxrss`, which a child inherits from the parent that forked it."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Bench:
    kafka: Kafka
    directory: Path
    pairs: int
    scale: float
    seed: int

    def scaled(self, count):
        return max(1, int(count * self.scale))

    def topic(self, messages, count, partitions=4, codec="none", key=None):
        topic = self.kafka.create_topic(partitions)
        values = islice(cycle(messages), count)
        self.kafka.produce(topic, values, key=key, compression_type=codec, linger_ms=20)
        os.sync()  # or the first contestant would share the machine with the disk
        return topic

    def run(self, contestant, stream, **arguments):
        """Call a function, named as `module.function` within this package."""
        call = json.dumps([contestant, asdict(stream), arguments])
        command = [sys.executable, "-m", "benchmarks.speed.contestant", call]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])

    def contestant(self, *call, **arguments):
        return lambda: Result(**self.run(*call, **arguments))

    def alternate(self, *contestants):
        """Each contestant's results. Who goes first changes from round to round."""
        results = [[] for _ in contestants]
        for round_number in range(self.pairs):
            turns = list(zip(contestants, results, strict=True))
            for contestant, own in turns[:: -1 if round_number % 2 else 1]:
                own.append(contestant())
                assert own[-1].r_squared is None or own[-1].r_squared > LEARNED, own[-1]
        return results


def row(work, peer_name, ours, theirs, goal):
    ratios = [a.rate / b.rate for a, b in zip(ours, theirs, strict=True)]

    def both(measure, form):
        return " / ".join(format(median(map(measure, side)), form) for side in (ours, theirs))

    if ours[0].p99_ms:
        work += f" (p99 {both(lambda result: result.p99_ms, '.1f')} ms)"
    return [
        work,
        peer_name,
        f"**{median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{goal:g}x" + ", missed" * (median(ratios) < goal) if goal else "",
        both(lambda result: result.rate, ",.0f"),
        both(lambda result: 1e6 * result.cpu_seconds / result.records, ".3g"),
        both(lambda result: result.peak_mb, ".0f"),
    ]
