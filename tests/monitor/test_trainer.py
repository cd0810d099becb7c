"""What a real trainer shows of itself."""

import json
import os
import re
import subprocess
import urllib.request

import pytest

from tests.broker import Cluster, Kafka
from tests.process import Service, wait_for

TAG = "<img src=x onerror=document.body.remove()>"
CHROMIUM = [
    "chromium",
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *["--no-sandbox"] * (os.geteuid() == 0),
]


def records(count):
    """`metres` has by far the smaller weight, and the larger effect."""
    for i in range(count):
        metres, tagged, zone = 37 * i % 9000, i % 3, "ab"[i % 2]
        target = 0.01 * metres + 5 * tagged + 2 * (zone == "a") + (i % 7 - 3) / 10
        yield {"features": {"metres": metres, TAG: tagged, "zone": zone}, "target": target}


def train(kafka, topic, store):
    flags = ["--bootstrap-servers", kafka.address, "--topic", topic, "--checkpoints", store]
    return Service("train", *flags, "--port", 0, "--checkpoint-interval", 0, "--batch-size", 100)


def feed(kafka, topic, trainer, values):
    values = list(values)
    total = trainer.metrics()["streamlr_records_learned_total"] + len(values)
    kafka.produce(topic, values)
    wait_for(lambda: trainer.metrics()["streamlr_records_learned_total"] == total)


def problems(trainer):
    status, body = trainer.get("/readyz")
    found = set(json.loads(body)["problems"])
    assert status == (503 if found else 200)
    return found


def test_gauges_recover_from_a_wild_record(kafka, tmp_path):
    topic = kafka.create_topic()
    with train(kafka, topic, tmp_path) as trainer:
        feed(kafka, topic, trainer, records(1500))
        wait_for(lambda: trainer.metrics()["streamlr_checkpoint_number"])
        feed(kafka, topic, trainer, [next(records(1)) | {"target": 1e99}])
        assert trainer.metrics()["streamlr_checkpoint_rmse"] > 1e90
        feed(kafka, topic, trainer, records(1500))
        metrics = trainer.metrics()
        assert metrics["streamlr_rmse"] == pytest.approx(0.2, rel=0.2)
        assert metrics["streamlr_checkpoint_rmse"] < 1
        assert metrics["streamlr_baseline_rmse"] == pytest.approx(26, rel=0.1)


def test_a_store_that_cannot_be_written_is_not_ready(kafka, tmp_path):
    topic, store, aside = kafka.create_topic(), tmp_path / "store", tmp_path / "aside"
    with train(kafka, topic, store) as trainer:
        wait_for(lambda: not problems(trainer))
        store.rename(aside)  # permissions would not stop root
        feed(kafka, topic, trainer, records(10))
        wait_for(lambda: problems(trainer) == {"store"})
        assert trainer.get("/healthz")[0] == 200
        assert trainer.metrics()["streamlr_checkpoint_failures_total"] > 0
        aside.rename(store)
        wait_for(lambda: not problems(trainer))
        assert trainer.metrics()["streamlr_last_checkpoint_timestamp_seconds"] > 0


def test_an_idle_topic_is_ready_and_a_dead_broker_is_not(tmp_path):
    with Cluster(tmp_path / "kafka") as cluster:
        kafka = Kafka(cluster.address)
        topic = kafka.create_topic()
        with train(kafka, topic, tmp_path / "store") as trainer:
            feed(kafka, topic, trainer, records(10))
            wait_for(lambda: trainer.metrics()["streamlr_update_rate"] == 0)
            assert problems(trainer) == set()
            cluster.stop()
            wait_for(lambda: problems(trainer) == {"source"})
            assert trainer.get("/healthz")[0] == 200
            assert trainer.metrics()["streamlr_source_up"] == 0


def test_the_status_page_in_chromium(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, [{"features": {"metres": 1}, "target": "a-secret"}])
    with train(kafka, topic, tmp_path / "store") as trainer:

        def report():
            return json.loads(trainer.get("/status.json")[1])

        feed(kafka, topic, trainer, records(2000))
        wait_for(lambda: (report()["checkpoint"] or {}).get("records_learned") == 2000)
        feed(kafka, topic, trainer, records(500))
        wait_for(lambda: sum(sample["rmse"] is not None for sample in report()["history"]) > 1)
        assert "a-secret" not in json.dumps(report())
        with urllib.request.urlopen(trainer.address) as reply:
            policy = reply.headers["Content-Security-Policy"]
        flags = [f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr"]
        command = [*CHROMIUM, *flags, "--virtual-time-budget=1500", "--dump-dom", trainer.address]
        browser = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "CONSOLE" not in browser.stderr  # no script error, and nothing that the policy blocked
    page = browser.stdout.partition("<script>")[0]
    assert "Healthy" in page and "<img" not in page
    assert re.search(r'<polyline class="rmse" points="[\d.,]+ [\d.,]+', page) and "<circle" in page
    assert "<td>bad_target</td><td>1</td>" in page
    weights = re.findall(r"<tr><td>([^<]*)</td><td>([^<]*)</td><td><div", page)
    assert [name for name, _ in weights] == ["metres", f"&lt;{TAG[1:-1]}&gt;", "zone"]
    assert float(weights[0][1]) == pytest.approx(0.01, rel=0.01)
