import random
import signal
import time

import numpy as np
import pytest

from streamlr import Predictor
from tests.process import streamlr, wait_for

GOOD = {"x": 1, "target": 4}


def base(rows, start=0):
    return [{"x": i % 10, "target": 1 + 3 * (i % 10)} for i in range(start, start + rows)]


def test_twenty_kills_leave_least_squares_on_every_record(trainer):
    rng, chance = np.random.default_rng(0), random.Random(0)
    x = rng.normal(size=(20, 1000, 3)) * [1, 100, 0.01] + [0, 1000, 0]
    y = x @ [2, -0.03, 50] + 7 + rng.normal(size=(20, 1000))
    trainer.with_topic(partitions=2)
    flags = "--optimizer", "exact", "--batch-size", 10, "--checkpoint-interval", 0
    for xs, ys in zip(x.tolist(), y.tolist(), strict=True):
        trainer.produce({"features": row, "target": t} for row, t in zip(xs, ys, strict=True))
        with trainer.start(*flags) as service:
            # It saves without pause, so the kill falls before, during or after a save.
            wait_for(lambda: service.metrics()["streamlr_records_learned_total"])
            time.sleep(chance.uniform(0, 0.03))
            assert service.stop(signal.SIGKILL) == -signal.SIGKILL
    for _ in range(2):
        trainer.run()
    report = trainer.report()
    assert (report["records_learned"], report["records_rejected"]) == (20_000, 0)
    design = np.column_stack([x.reshape(-1, 3), np.ones(20_000)])
    expected = np.linalg.lstsq(design, y.ravel())[0]
    assert [*report["weights"].values(), report["bias"]] == pytest.approx(expected, abs=1e-8, rel=0)


def test_poison_pills_and_tombstones_are_counted_and_passed(trainer):
    trainer.with_topic().produce([GOOD, b"\xff\xfe", b'{"x":', b"[1,2]", GOOD])
    for _ in range(2):
        log = trainer.run()
        assert trainer.counts() == (2, 3, 5)
    trainer.produce([GOOD, None, b"", b"null", {"x": 1, "target": 0}])
    log = trainer.run()
    assert trainer.counts() == (4, 6, 10)
    reasons = {"malformed": 2, "not_a_record": 1, "tombstone": 1, "empty": 2}
    assert trainer.report()["rejected_by_reason"] == reasons
    assert f"{trainer.topic}[0]@6 (tombstone)" in log


def test_aborted_records_are_not_learned_and_lag_reaches_zero(trainer, kafka):
    trainer.with_topic()
    producer = kafka.producer(transactional_id=trainer.topic)
    producer.init_transactions()
    for count, end in [(6, producer.commit_transaction), (4, producer.abort_transaction)]:
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(trainer.topic, b'{"x": 1, "target": 4}')
        producer.flush()
        end()
    with trainer.start() as service:
        wait_for(lambda: service.metrics().get('streamlr_lag_messages{partition="0"}') == 0)
        assert service.stop() == 0
    trainer.run()
    assert trainer.counts() == (6, 0, 12)


def test_lost_offsets_stop_it_until_the_loss_is_accepted(trainer, kafka):
    trainer.with_topic().produce(base(400))
    trainer.run()
    trainer.produce(base(600))
    kafka.delete_records(trainer.topic, before=650)
    complaint = trainer.run(code=1)
    assert "250" in complaint
    assert "--accept-lost-records" in complaint
    trainer.run("--accept-lost-records")
    assert trainer.counts() == (750, 0, 1000)


@pytest.mark.parametrize("records", [30, 900])
def test_a_topic_made_anew_is_not_taken_for_the_old_one(fast_trainer, kafka, records):
    fast_trainer.produce(base(400))
    fast_trainer.run()
    kafka.delete_topic(fast_trainer.topic)
    kafka.create_topic(name=fast_trainer.topic)
    fast_trainer.produce(base(records))
    assert "--accept-lost-records" in fast_trainer.run(code=1)
    assert fast_trainer.counts() == (400, 0, 400)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda d: d[:-1] + b"?"])
def test_after_damage_it_goes_on_from_the_checkpoint_before(fast_trainer, damage):
    for _ in range(2):
        fast_trainer.produce(base(500))
        fast_trainer.run("--checkpoint-interval", 3600)
    newest = max(fast_trainer.store.glob("*.safetensors"))
    newest.write_bytes(damage(newest.read_bytes()))
    assert Predictor.load(fast_trainer.store).predict_one({"x": 5}) == pytest.approx(16, abs=0.1)
    assert "damaged" in fast_trainer.run()
    assert fast_trainer.counts() == (1000, 0, 1000)


def test_another_topic_is_refused(fast_trainer):
    first = fast_trainer.topic
    fast_trainer.produce(base(10))
    fast_trainer.run()
    assert f"use --topic {first}" in fast_trainer.with_topic().run(code=2)


def test_a_file_then_a_topic_then_the_same_file(fast_trainer, tmp_path):
    (tmp_path / "old.csv").write_text("x,target\n" + "1,4\n2,7\n" * 50)
    from_file = "train", "--input", tmp_path / "old.csv", "--checkpoints", fast_trainer.store
    streamlr(*from_file)
    fast_trainer.produce(base(30))
    fast_trainer.run()
    streamlr(*from_file)
    assert fast_trainer.counts() == (130, 0, 30)


@pytest.mark.parametrize(("choice", "records"), [("--replay", 201), ("--skip", 101)])
def test_a_running_trainer_follows_a_rollback(fast_trainer, choice, records):
    fast_trainer.produce(base(100))
    with fast_trainer.start("--checkpoint-interval", 0.1) as service:
        good = fast_trainer.wait_for_saved(100)
        fast_trainer.produce(base(100))
        fast_trainer.wait_for_saved(200)
        streamlr("rollback", fast_trainer.store, "--to", good.number, choice)
        service.wait_for_log("rolled back")
        fast_trainer.produce(base(1))
        fast_trainer.wait_for_saved(records)
        assert service.stop() == 0
    assert fast_trainer.counts() == (records, 0, 201)
