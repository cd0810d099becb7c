"""One set of records gives one model, by whichever way it reaches the command line."""

import gzip
import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

COLUMNS = ["km", "stops", "zone", "target"]


def streamlr(*arguments):
    command = [sys.executable, "-m", "streamlr", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(store, *source):
    streamlr("train", "--checkpoints", store, "--optimizer=exact", "--port=0", *source)
    model = json.loads(streamlr("inspect", store, "--json"))
    return {**model["weights"], "bias": model["bias"], "learned": model["records_learned"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng = random.Random(0)
    records = []
    for _ in range(70_000):  # enough for pyarrow to take over the CSV
        km, stops, zone = round(rng.uniform(0, 30), 4), rng.randrange(4), rng.choice(["a", "bcd"])
        target = round(3 * km + stops + len(zone) + rng.random(), 4)
        records.append(dict(zip(COLUMNS, [km, stops, zone, target], strict=True)))
    folder = tmp_path_factory.mktemp("files")
    (folder / "trips.jsonl").write_text("\n".join(map(json.dumps, records)))
    lines = [";".join(map(str, row)) for row in [COLUMNS, *map(dict.values, records)]]
    saved = "\r\n".join(["Trips", *lines]).replace(".", ",")
    (folder / "trips.csv.gz").write_bytes(gzip.compress(saved.encode(), 1))
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), folder / "trips.parquet")
    return folder


@pytest.fixture(scope="module")
def expected(files):
    model = train(files / "store", "--input", files / "trips.jsonl")
    assert (model["learned"], model["km"]) == (70_000, pytest.approx(3, abs=0.01))
    return pytest.approx(model, abs=1e-8)


@pytest.mark.parametrize("name", ["trips.csv.gz", "trips.parquet"])
def test_each_format_gives_the_same_model_and_is_learned_once(files, expected, tmp_path, name):
    assert train(tmp_path, "--input", files / name) == expected
    assert train(tmp_path, "--input", files / name) == expected


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_a_produced_file_gives_the_same_model(kafka, files, expected, tmp_path, format):
    topic = ["--bootstrap-servers", kafka.address, "--topic", kafka.create_topic()]
    streamlr("produce", files / "trips.csv.gz", *topic, "--format", format)
    assert train(tmp_path, *topic, "--until-end") == expected
