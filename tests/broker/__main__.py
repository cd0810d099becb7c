"""Keeps a broker on 127.0.0.1:9092 until Ctrl-C. Its data is then deleted."""

import signal
import tempfile
from contextlib import suppress

from tests.broker import Cluster

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    suppress(KeyboardInterrupt),
    tempfile.TemporaryDirectory(prefix="kafka-") as directory,
    Cluster(directory, port=9092, heap="1g") as cluster,
):
    print(f"Kafka is listening on {cluster.address}. Ctrl-C stops it.", flush=True)
    cluster.processes[0].wait()
