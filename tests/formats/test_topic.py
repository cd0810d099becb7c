"""The wire formats, mixed on one topic and read by the real trainer."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.files.test_same_model import train
from tests.formats.fake_registry import FakeRegistry
from tests.formats.test_envelopes import event
from tests.formats.test_registry import IN_HEADER, TOPIC_NAMES, avro


def test_avro_and_change_events_train_one_model(kafka, tmp_path):
    topic = kafka.create_topic()
    rows = [{"x": float(i % 10), "target": 1.0 + 3 * (i % 10)} for i in range(100)]
    with FakeRegistry() as server:
        confluent = SchemaRegistryClient({"url": server.url})
        for conf in (TOPIC_NAMES, IN_HEADER):
            messages = [avro(confluent, row, conf, x="double", target="double") for row in rows]
            kafka.produce(topic, [value for value, _ in messages], headers=messages[0][1])
        kafka.produce(topic, [json.dumps(event(op, row, row)) for row in rows for op in "cu"])
        source = ["--bootstrap-servers", kafka.address, "--topic", topic, "--until-end"]
        model = train(tmp_path, *source, "--schema-registry-url", server.url)
    assert model == pytest.approx({"x": 3, "bias": 1, "learned": 300})
