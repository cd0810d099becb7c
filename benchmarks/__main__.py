"""`make bench`: streamlr beside its peers, on real Apache Kafka. It prints Markdown."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed import limits, races
from benchmarks.speed.harness import Bench
from tests.broker import Cluster, Kafka

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("only", nargs="*", help=f"any of: {', '.join([*races.ALL, *limits.ALL])}")
parser.add_argument("--pairs", type=int, default=5)
parser.add_argument("--scale", type=float, default=1.0, help="a factor on every input's length")
parser.add_argument("--seed", type=int, default=0, help="picks the names, weights and values")
arguments = parser.parse_args()
if unknown := set(arguments.only) - races.ALL.keys() - limits.ALL.keys():
    parser.error(f"there is no benchmark {min(unknown)}")

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for every contestant: it is the faster on 2 cores
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled already
with ExitStack() as stack:
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
    address = os.environ.get("KAFKA_TEST_BOOTSTRAP_SERVERS")
    kafka = Kafka(address or stack.enter_context(Cluster(directory / "kafka", heap="1g")).address)
    stack.callback(kafka.delete_created_topics)
    bench = Bench(kafka, directory, arguments.pairs, arguments.scale, arguments.seed)
    for group in (races, limits):
        chosen = [name for name in group.ALL if name in arguments.only or not arguments.only]
        if chosen:
            print(f"\n{group.HEADER}", flush=True)
        for name in chosen:
            for cells in group.ALL[name](bench):
                print("| " + " | ".join(cells) + " |", flush=True)
            kafka.delete_created_topics()
