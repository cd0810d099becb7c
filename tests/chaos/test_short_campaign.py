"""Each kind of fault that one broker and plain directories allow, and every check."""

import sys
from contextlib import closing

import pytest

from tests.chaos import faults
from tests.chaos.campaign import Campaign


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
@pytest.mark.timeout(400)
def test_nothing_is_lost_or_counted_twice(tmp_path):
    with closing(Campaign(tmp_path, seed=1, full=False)) as campaign:
        deck = campaign.deck()
        one_of_each = list(dict(deck).items())
        crashes = [(faults.kill_trainer, system) for system in campaign.systems]
        distances = campaign.run(one_of_each + crashes, records=100_000)
    assert set(distances) == {"librdkafka", "kafka-python", "fleet"}
