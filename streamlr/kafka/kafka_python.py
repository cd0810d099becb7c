"""The adapter for kafka-python."""

import itertools
import logging
import sys
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient

from streamlr.errors import SourceError, StreamlrError
from streamlr.kafka import client
from streamlr.kafka.client import REQUEST_SECONDS, Headers, Native, OnFailure, Run, TopicInfo
from streamlr.kafka.connection import Connection
from streamlr.source import Message

REFUSED = (
    errors.InvalidRecordError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)
LOGIN_FAILED = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
TIMED_OUT = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
DENIED = (errors.AuthorizationError, errors.PolicyViolationError)

# It would log each retry as an error. Failures reach the caller as exceptions.
logging.getLogger("kafka").propagate = False
connection_log = logging.getLogger("kafka.net.connection")
connection_log.setLevel(logging.ERROR)
client_numbers = itertools.count()


class LoggedCause(logging.Handler):
    """A failed start only times out. Why its connections were lost is in the log alone."""

    def __init__(self, connection: Connection, client_id: str) -> None:
        super().__init__()
        self.cause: Exception | None = None
        self._connection = connection
        self._thread_name = f"kafka-io-{client_id}"

    def emit(self, record: logging.LogRecord) -> None:
        if record.threadName != self._thread_name:
            return
        match record.args:
            case (link, errors.KafkaConnectionError()) if (
                self._connection.uses_sasl and link.broker_version_data
            ):
                # The client drops a refusal that arrives together with the end of the stream.
                self.cause = errors.SaslAuthenticationFailedError("the broker hung up on it")
            case (_, Exception() as error) if not isinstance(error, TIMED_OUT):
                self.cause = error


def connect(kind: Any, connection: Connection, **config: Any) -> Any:
    """Build an admin client, a consumer or a producer."""
    networks = []

    def network(**settings: Any) -> Any:
        networks.append(KafkaNetClient(**settings))
        # The documented setting of this name never reaches the cluster object.
        networks[0].cluster.config["allow_auto_create_topics"] = False
        return networks[0]

    client_id = f"streamlr-{next(client_numbers)}"
    logged = LoggedCause(connection, client_id)
    connection_log.addHandler(logged)
    try:
        return kind(
            bootstrap_servers=connection.addresses,
            security_protocol=connection.security_protocol,
            sasl_mechanism=connection.sasl_mechanism,
            sasl_plain_username=connection.sasl_username,
            sasl_plain_password=connection.sasl_password,
            ssl_context=connection.ssl_context() if connection.uses_tls else None,
            client_id=client_id,
            bootstrap_timeout_ms=REQUEST_SECONDS * 1000,
            reconnect_backoff_max_ms=client.RECONNECT_MS,
            kafka_client=network,
            **config,
        )
    except errors.KafkaError as error:
        for opened in networks:
            opened.close()  # or its thread would be left running
        raise translate(connection, logged.cause or error) from None
    finally:
        connection_log.removeHandler(logged)


def translate(connection: Connection, error: Exception) -> StreamlrError:
    if isinstance(error, LOGIN_FAILED):
        return client.login_failed(error)
    if connection.uses_tls and "certificate" in str(error):
        return client.untrusted(error)
    if isinstance(error, REFUSED):
        return client.Refused(str(error))
    if isinstance(error, DENIED):
        return SourceError(f"Kafka refused the request: {error}")
    return client.unreachable(connection, error)


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        timeout_ms = REQUEST_SECONDS * 1000
        self._admin = connect(kafka.KafkaAdminClient, connection, request_timeout_ms=timeout_ms)

    def describe(self, topic: str) -> TopicInfo | None:
        with self._translated():
            (found,) = self._admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(topic)
            cluster_id = self._admin.describe_cluster()["cluster_id"]
        dashed_id = found.get("topic_id")
        topic_id = client.format_topic_id(uuid.UUID(dashed_id).bytes) if dashed_id else None
        leaderless = [p["partition_index"] for p in found["partitions"] if p["leader_id"] < 0]
        return TopicInfo(cluster_id, topic_id, len(found["partitions"]), leaderless)

    def topic_names(self) -> list[str]:
        with self._translated():
            return list(self._admin.list_topics())

    def offsets(self, topic: str, partitions: int, time_ms: int) -> dict[int, int]:
        wanted = {TopicPartition(topic, partition): time_ms for partition in range(partitions)}
        with self._translated():
            answers = self._admin.list_partition_offsets(wanted, "read_committed")
        return {asked.partition: answer.offset for asked, answer in answers.items()}

    def create_topic(self, topic: str, partitions: int) -> None:
        with self._translated():
            self._admin.create_topics({topic: {"num_partitions": partitions}})

    def commit(self, group: str, topic: str, offsets: dict[int, int]) -> None:
        wanted = {TopicPartition(topic, p): OffsetAndMetadata(offsets[p], "", -1) for p in offsets}
        with self._translated():
            for error in self._admin.alter_group_offsets(group, wanted).values():
                if error is not errors.NoError:
                    raise error(group)

    def close(self) -> None:
        self._admin.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            raise translate(self._connection, error) from None


class Reader:
    def __init__(
        self, connection: Connection, topic: str, group: str, offsets: dict[int, int]
    ) -> None:
        self.out_of_range = False
        self._topic = topic
        self._consumer = connect(
            kafka.KafkaConsumer,
            connection,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=client.FETCH_WAIT_MS,
            fetch_max_bytes=client.FETCH_BYTES,
            max_partition_fetch_bytes=client.FETCH_BYTES,
            # A partition with records left over is kept out of the next fetch, which then
            # waits its full time on the idle ones. So each poll takes all that has arrived.
            max_poll_records=sys.maxsize,
            metrics_enabled=False,
        )
        self._consumer.assign([TopicPartition(topic, partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(topic, partition), offset)

    def poll(self, wanted: int, seconds: float) -> list[Run]:
        polled = {}
        with self._translated():
            polled = self._consumer.poll(seconds * 1000)
        size = attrgetter("serialized_value_size")
        return [Run(key.partition, run, sum(map(size, run))) for key, run in polled.items()]

    def position(self, partition: int) -> int:
        offset = None
        with self._translated():
            offset = self._consumer.position(TopicPartition(self._topic, partition), timeout_ms=0)
        return -1 if offset is None else int(offset)

    def pause(self, partitions: Collection[int]) -> None:
        self._consumer.pause(*(TopicPartition(self._topic, p) for p in partitions))

    def resume(self, partitions: Collection[int]) -> None:
        self._consumer.resume(*(TopicPartition(self._topic, p) for p in partitions))

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=0)

    def offset(self, message: Native) -> int:
        return int(message.offset)

    def values(self, messages: Iterable[Native]) -> Iterable[bytes | None]:
        return map(attrgetter("value"), messages)

    def unpack(self, message: Native) -> Message:
        return Message(
            message.partition, message.offset, message.key, message.value, message.headers
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError):
            self.out_of_range = True
        except errors.KafkaError as error:  # after a damaged batch, a poll would never return
            raise SourceError(f"Cannot read {self._topic}: {error}") from None


class Unwrap(kafka.Serializer):  # type: ignore[misc]
    """`send` refuses a null value with a null key, which Kafka allows. So values go wrapped."""

    def serialize(self, topic: str, headers: Headers, data: list[bytes | None]) -> bytes | None:
        return data[0]


class Producer:
    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        self._unsettled: set[object] = set()
        self._producer = connect(
            kafka.KafkaProducer,
            connection,
            enable_idempotence=True,
            acks="all",
            value_serializer=Unwrap(),
            max_request_size=client.MAX_SEND_BYTES,
            batch_size=client.SEND_BATCH_BYTES,
            linger_ms=5,
            max_block_ms=REQUEST_SECONDS * 1000,
            delivery_timeout_ms=client.DELIVERY_SECONDS * 1000,
            metrics_enabled=False,
        )

    def send(
        self, value: bytes | None, key: bytes | None, headers: Headers, on_failure: OnFailure
    ) -> None:
        def report(error: Exception) -> None:
            on_failure(translate(self._connection, error))

        not_null = [(name, content or b"") for name, content in headers]  # it takes no others
        try:
            future = self._producer.send(self._topic, [value], key, not_null)
        except errors.KafkaError as error:
            report(error)
        else:
            self._unsettled.add(future)
            future.add_errback(report).add_both(lambda _: self._unsettled.discard(future))

    def flush(self, seconds: float) -> bool:
        # Its own flush breaks when an oversized batch is split, and does not wait for callbacks.
        deadline = time.monotonic() + seconds
        while self._unsettled and time.monotonic() < deadline:
            time.sleep(0.002)
        return not self._unsettled

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):
            self._producer.close(timeout=0)


CLIENT = client.Client(Admin, Reader, Producer)
