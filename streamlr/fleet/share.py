"""The partitions that one worker reads, until they, the round or the topic change."""

import zlib
from contextlib import closing
from typing import NamedTuple

from streamlr.errors import Unavailable
from streamlr.fleet.choices import Choices, meanings
from streamlr.fleet.member import Member
from streamlr.fleet.options import WorkerOptions
from streamlr.fleet.report import Heading
from streamlr.kafka import topics
from streamlr.kafka.client import client_for
from streamlr.kafka.connection import Connection
from streamlr.kafka.feed import Feed
from streamlr.kafka.options import TopicOptions
from streamlr.kafka.position import first_position, replacement
from streamlr.kafka.watcher import Watcher
from streamlr.source import Delivery, Progress, TopicPosition


class Slice(NamedTuple):
    delivery: Delivery
    ranges: dict[int, tuple[int, int]]


class Share:
    def __init__(
        self,
        connection: Connection,
        reading: TopicOptions,
        options: WorkerOptions,
        member: Member,
        progress: Progress,
        choices: Choices,
        stops: dict[int, int] | None,
    ) -> None:
        """`progress` is the trainer's. With `stops`, nothing is read from those offsets on."""
        topic, client = reading.topic, client_for(connection)
        self.partitions = member.partitions or []
        with closing(client.admin(connection)) as admin:
            info = topics.describe(admin, topic)
            if any(partition >= info.partitions for partition in self.partitions):
                raise Unavailable(f"The brokers do not yet agree on the partitions of {topic!r}")
            updates_id = topics.describe(admin, options.updates_topic).topic_id
            # The group's offsets count only if the reports before them count for the trainer.
            terms = progress.fleet.round, meanings(choices), info.topic_id, updates_id
            self.stamp = f"streamlr-{zlib.crc32(repr(terms).encode()):08x}"
            committed = member.committed(self.partitions, self.stamp)
            survey = topics.survey(admin, topic, info)
            origin = None
            if saved := progress.topics.get(topic):
                learned = {} if replacement(saved, info) else saved.offsets
                wanted = {p: max(learned.get(p, 0), committed.get(p, 0)) for p in self.partitions}
            else:
                origin = first_position(admin, reading, survey).offsets
                wanted = {p: committed.get(p, origin[p]) for p in self.partitions}

        # Whether to go on past lost records is for the trainer to say.
        starts = {p: min(max(wanted[p], survey.starts[p]), survey.ends[p]) for p in wanted}
        ids, displaced = (info.cluster_id, info.topic_id), starts != wanted
        self.heading = Heading(progress.fleet.round, *choices, topic, *ids, origin, displaced)
        self._position = TopicPosition(*ids, dict.fromkeys(survey.ends, 0) | starts)
        self.stops = own_stops = None
        if stops:
            self.stops = {p: min(stops.get(p, 0), end) for p, end in survey.ends.items()}
            own_stops = self._own({p: max(self.stops[p], starts[p]) for p in starts})
        reader = client.reader(connection, topic, options.group, starts)
        self._feed = Feed(
            reader, self._position.offsets, own_stops, options.batch_size, reading.whole_messages
        )

    @property
    def offsets(self) -> dict[int, int]:
        return {partition: self._position.offsets[partition] for partition in self.partitions}

    def is_stale(self, watcher: Watcher) -> bool:
        return self._feed.reader.out_of_range or bool(replacement(self._position, watcher.info))

    def read(self, watcher: Watcher) -> Slice | None:
        """A full batch, or about 100 ms of records. None if no offset has moved."""
        feed = self._feed
        feed.expect(self._own(watcher.survey.ends))
        if not feed.fill(watcher, patience=2) or self.is_stale(watcher):
            return None
        taken = feed.take()
        before, after = self._position.offsets, feed.offsets
        ranges = {p: (before[p], after[p]) for p in self.partitions if after[p] > before[p]}
        before.update(after)
        return Slice(taken.delivery(self.heading.topic, Progress()), ranges) if ranges else None

    def close(self) -> None:
        self._feed.close()

    def _own(self, ends: dict[int, int]) -> dict[int, int]:
        """To the feed, other workers' partitions are empty."""
        return {p: ends.get(p, 0) if p in self.partitions else 0 for p in self._position.offsets}
