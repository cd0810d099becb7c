"""Through a backlog, one delivery is parsed on a second core while the next is read."""

import logging
import os
from collections import deque

from streamlr.batch import Table
from streamlr.decode.usual import ReadAhead, Usual
from streamlr.features.schema import Rules
from streamlr.source import Delivery, Progress, Source, SourceStatus
from streamlr.trainer.parser import Parser

log = logging.getLogger(__name__)

BACKLOG_MESSAGES = 2000  # a smaller delivery is a live stream's, and must not wait for the next
BACKLOG_DELIVERIES = 4  # fewer would not repay starting a process
REST_DELIVERIES = 100  # after one that was not JSON of one shape


class Lookahead:
    """The same deliveries as its source, in the same order."""

    def __init__(self, source: Source, rules: Rules) -> None:
        self._source = source
        self._rules = rules
        self._parser: Parser | None = None
        self._ahead: deque[Delivery | None] = deque()
        self._is_asked = False  # about the delivery that comes next
        self._to_let_pass = BACKLOG_DELIVERIES if _cores() > 1 else float("inf")

    def read(self) -> Delivery | None:
        delivery = self._ahead.popleft() if self._ahead else self._source.read()
        if delivery is None or not (self._is_asked or self._ask(delivery)):
            return delivery
        following = self._source.read()
        self._ahead.append(following)
        self._is_asked = following is not None and self._ask(following)
        usual = self._answer()
        return ReadAhead(**vars(delivery), usual=usual)

    def commit(self, progress: Progress) -> None:
        self._source.commit(progress)

    def status(self) -> SourceStatus:
        return self._source.status()

    def close(self) -> None:
        if self._parser:
            self._parser.close()
        self._source.close()

    def _ask(self, delivery: Delivery) -> bool:
        values = delivery.content
        if isinstance(values, Table) or len(values) < BACKLOG_MESSAGES:
            return False
        self._to_let_pass -= 1
        try:
            if self._to_let_pass < 0:
                self._parser = self._parser or Parser(self._rules)
                if self._parser.has_started():
                    self._parser.ask(values)
                    return True
        except OSError as error:
            self._do_without(error)
        return False

    def _answer(self) -> Usual | None:
        assert self._parser
        try:
            usual = self._parser.answer()
        except OSError as error:
            self._do_without(error)
            return None
        if usual is None:
            self._to_let_pass = REST_DELIVERIES
        return usual

    def _do_without(self, error: OSError) -> None:
        log.warning("Parsing on one core from now on: %s", error)
        self._to_let_pass = float("inf")


def _cores() -> int:
    """Only Linux has the files in memory that the parser needs."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "memfd_create") else 1
