"""The trainer's end of the updates topic. To the loop, it is both source and summariser."""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace

from streamlr.checkpoint.packing import Damaged, Unsupported, unpack
from streamlr.checkpoint.store import Store
from streamlr.errors import SourceError
from streamlr.fleet.briefing import publish_opening
from streamlr.fleet.choices import choices_of, disagreement
from streamlr.fleet.options import InboxOptions
from streamlr.fleet.report import Heading, Report, require_one_partition
from streamlr.kafka import topics
from streamlr.kafka.client import Admin
from streamlr.kafka.connection import Connection
from streamlr.kafka.options import TopicOptions
from streamlr.kafka.position import first_position, resume
from streamlr.kafka.source import KafkaSource
from streamlr.source import Delivery, Progress, SourceStatus, TopicPosition
from streamlr.training import Training, Update

log = logging.getLogger(__name__)

REPORTS_PER_READ = 256
QUIET_SECONDS = 10.0


class Inbox:
    def __init__(
        self, connection: Connection, options: InboxOptions, training: Training, store: Store
    ) -> None:
        self._connection = connection
        self._updates_topic = options.updates_topic
        self._options = options
        self._training = training
        self._store = store
        self._choices = choices_of(training)
        self._fleet = training.progress.fleet
        self._topic = options.topic or min(training.progress.topics, default=None)
        self._position = training.progress.topics.get(self._topic or "")
        self._accepted: list[Update] = []
        self._announced_round: str | None = None
        self._unlearned: str | None = None  # why, if no report has been learned since
        self._quiet_until = 0.0
        # Lost reports can be made again. Lag tools get a group that no worker is a member of.
        reading = TopicOptions(
            options.updates_topic,
            until_end=options.until_end,
            group_id=f"{options.group_id}-trainer",
            accept_lost_records=True,
        )
        self._source = KafkaSource(
            connection, reading, Progress(self._fleet.topics), REPORTS_PER_READ
        )

    def read(self) -> Delivery | None:
        delivery = self._source.read()
        if delivery is None:
            return None
        self._follow(delivery.progress.topics[self._updates_topic])
        for index, value in enumerate(delivery.content):  # type: ignore[arg-type]
            try:
                self._consider(unpack(value or b"", Report))
            except Damaged as error:
                self._warn(f"Passing over {delivery.locate(index)}, which is no summary: {error}")
            except Unsupported as error:
                raise SourceError(
                    f"Cannot use {delivery.locate(index)}: {error}. "
                    "Or move to a new --updates-topic, which loses no record"
                ) from None
        inputs = {self._topic: self._position} if self._topic and self._position else {}
        progress = replace(self._training.progress, topics=inputs, fleet=self._fleet)
        return replace(delivery, progress=progress)

    def updates(self, delivery: Delivery) -> Iterator[Update]:
        if not self._training.records_learned and self._announced_round != self._fleet.round:
            blank = self._training.checkpoint(horizon=1)
            publish_opening(self._store, replace(blank, progress=delivery.progress))
            self._announced_round = self._fleet.round
        accepted, self._accepted = self._accepted, []
        yield from accepted

    def flush(self) -> None:
        """Dead letters went out with the workers' transactions."""

    def finish(self) -> None:
        if not self._training.records_learned and self._training.rejected:
            raise SourceError("No record could be learned, so nothing was saved. Check --target")
        if self._unlearned:
            advice = f"{self._unlearned}. Nothing is lost: run the workers and the trainer again"
            if not self._training.records_learned:
                raise SourceError(advice)
            log.warning("%s", advice)

    def commit(self, progress: Progress) -> None:
        self._source.commit(Progress(progress.fleet.topics))

    def status(self) -> SourceStatus:
        return self._source.status()

    def close(self) -> None:
        self._source.close()

    def begin_round(self, reason: str) -> None:
        """Reports of earlier rounds are dropped, so the offsets stand until workers see this."""
        if self._topic and self._position:  # this stops at a gap that no worker can fill
            self._position = topics.at_start(self._connection, self._check_input)
        self._fleet = replace(self._fleet, round=os.urandom(8).hex())
        self._unlearned = reason
        self._quiet_until = time.monotonic() + QUIET_SECONDS  # workers need a moment to see it
        log.warning("%s. The workers will go on from the trainer's offsets", reason)

    def _follow(self, now: TopicPosition) -> None:
        topic = self._updates_topic
        require_one_partition(topic, len(now.offsets))
        before = self._fleet.topics.get(topic, replace(now, offsets={0: 0}))
        self._fleet = replace(self._fleet, topics={topic: now})
        was_trimmed = before.offsets[0] < self.status().log_starts[0] <= now.offsets[0]
        if before.topic_id != now.topic_id or now.offsets[0] < before.offsets[0] or was_trimmed:
            self.begin_round(f"Summaries are gone from {topic!r}")

    def _consider(self, report: Report) -> None:
        heading, ranges = report.heading, report.ranges
        if objection := self._objection(heading):
            self._unlearned = f"Dropping a worker's summaries, since {objection}"
            self._warn(self._unlearned)
            return
        position = self._position or self._start(heading)
        offsets = position.offsets
        is_same_log = heading.topic_id == position.topic_id
        if not is_same_log or heading.displaced:
            self.begin_round(f"A worker did not find its offsets in {heading.topic!r}")
        elif all(start == offsets.get(p, 0) for p, (start, _) in ranges.items()):
            ends = {p: end for p, (_, end) in ranges.items()}
            self._position = replace(position, offsets=offsets | ends)
            self._accepted += report.updates
            self._unlearned = None
        elif any(end > offsets.get(p, 0) for p, (_, end) in ranges.items()):
            self.begin_round("A summary overlaps what has been learned, or leaves a gap")

    def _objection(self, heading: Heading) -> str | None:
        if heading.round != self._fleet.round:
            return f"it had yet to read the newest checkpoint in {self._store.location}"
        if self._topic not in (None, heading.topic):
            return (
                f"--topic is {heading.topic!r} for the worker and {self._topic!r} for the trainer"
            )
        theirs = heading.rules, heading.options
        return None if theirs == self._choices else disagreement(theirs, self._choices)

    def _start(self, heading: Heading) -> TopicPosition:
        self._topic = heading.topic
        if heading.origin is None or self._options.start_from != "earliest":
            self._position = topics.at_start(self._connection, self._check_input)
        else:
            self._position = TopicPosition(heading.cluster_id, heading.topic_id, heading.origin)
        return self._position

    def _check_input(self, admin: Admin) -> TopicPosition:
        options = TopicOptions(
            self._topic or "",
            self._options.start_from,
            accept_lost_records=self._options.accept_lost_records,
        )
        survey = topics.survey(admin, options.topic, topics.describe(admin, options.topic))
        if self._position:
            return resume(self._position, options, survey)
        return first_position(admin, options, survey)

    def _warn(self, text: str) -> None:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            log.warning("%s", text)
