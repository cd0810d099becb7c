"""A thread that keeps looking at the topic, so that health and lag stay true in a stall.

It also makes the commits for lag tools. No other thread touches its admin client.
"""

import logging
import threading
import time
from contextlib import closing

from streamlr.errors import StreamlrError, Unavailable
from streamlr.kafka import topics
from streamlr.kafka.client import Admin, client_for
from streamlr.kafka.connection import Connection
from streamlr.kafka.options import TopicOptions
from streamlr.kafka.topics import Survey

SURVEY_SECONDS = 2.0
RETRY_SECONDS = 0.5
GRACE_SECONDS = 10.0  # a broker that is starting may briefly deny a login or a topic
CLOSE_SECONDS = 3.0

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, connection: Connection, options: TopicOptions, survey: Survey) -> None:
        # Each time is taken before its request and set after its answer: the answer is newer.
        self.info = survey.info
        self.described_at = self.surveyed_at = time.monotonic()
        self.survey = survey
        self.problem: str | None = None
        self.fatal: Exception | None = None
        self._connection = connection
        self._options = options
        self._denied_since: float | None = None
        self._to_commit: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._commit_failing = False
        self._wake = threading.Event()
        self._described = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-watcher", daemon=True)
        self._thread.start()

    def described_since(self, moment: float, wait_seconds: float) -> bool:
        """Whether `info` is newer than `moment`. If it is not, ask again at once."""
        if self.described_at < moment:
            self._wake.set()
        with self._described:
            return self._described.wait_for(lambda: self.described_at >= moment, wait_seconds)

    def commit(self, offsets: dict[int, int]) -> None:
        self._to_commit = offsets
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._thread.join(0 if self.problem else CLOSE_SECONDS)

    def _run(self) -> None:
        while True:
            try:
                # A new client after each failure finds brokers that came back at new addresses.
                with closing(client_for(self._connection).admin(self._connection)) as admin:
                    self._watch(admin)
            except Exception as error:
                self._note_failure(error)
            if self._closed.wait(RETRY_SECONDS):
                return

    def _watch(self, admin: Admin) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            self._look(admin)
            self._commit(admin)
            if not self._closed.is_set():
                self._wake.wait(self.surveyed_at + SURVEY_SECONDS - time.monotonic())
        self._commit(admin)

    def _look(self, admin: Admin) -> None:
        now = time.monotonic()
        self.info = topics.describe(admin, self._options.topic)
        with self._described:
            self.described_at = now
            self._described.notify_all()
        if self.problem or now >= self.surveyed_at + SURVEY_SECONDS:
            self.survey = topics.survey(admin, self._options.topic, self.info)
            self.surveyed_at = now
        if self.problem:
            log.info("Kafka is back")
        self.problem = self._denied_since = None

    def _note_failure(self, error: Exception) -> None:
        if self.problem is None:
            log.warning("%s", error)
        self.problem = str(error)
        if isinstance(error, Unavailable):
            self._denied_since = None
            return
        self._denied_since = self._denied_since or time.monotonic()
        if time.monotonic() - self._denied_since > GRACE_SECONDS:
            self.fatal = error

    def _commit(self, admin: Admin) -> None:
        offsets, group = self._to_commit, self._options.group_id
        if offsets == self._committed:
            return
        try:
            admin.commit(group, self._options.topic, offsets)
        except StreamlrError as error:
            if not self._commit_failing:
                log.warning("Lag tools will not see progress under group %r: %s", group, error)
            self._commit_failing = True
        else:
            self._committed, self._commit_failing = offsets, False
