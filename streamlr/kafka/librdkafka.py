"""The adapter for librdkafka, through confluent-kafka."""

import struct
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse, groupby
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from streamlr.errors import SourceError, StreamlrError
from streamlr.kafka import client
from streamlr.kafka.client import REQUEST_SECONDS, Headers, Native, OnFailure, Run, TopicInfo
from streamlr.kafka.connection import Connection
from streamlr.source import Message

OUT_OF_RANGE = {KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION}
UNREADABLE = {
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._FATAL,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.INVALID_MSG,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}
REFUSED = {
    KafkaError.INVALID_RECORD,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
}
DENIED = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


def common_config(connection: Connection) -> dict[str, Any]:
    optional = {
        "sasl.mechanism": connection.sasl_mechanism,
        "sasl.username": connection.sasl_username,
        "sasl.password": connection.sasl_password,
        "ssl.ca.location": connection.ssl_ca_file,
        "ssl.certificate.location": connection.ssl_cert_file,
        "ssl.key.location": connection.ssl_key_file,
        "ssl.key.password": connection.ssl_key_password,
    }
    return {
        "bootstrap.servers": ",".join(connection.addresses),
        "security.protocol": connection.security_protocol,
        "client.id": "streamlr",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": client.RECONNECT_MS,
        "log_level": 0,  # it would print each retry; failures reach the caller as errors
        **{key: str(value) for key, value in optional.items() if value},
    }


def consumer_config(connection: Connection, group: str) -> dict[str, Any]:
    return common_config(connection) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "fetch.wait.max.ms": client.FETCH_WAIT_MS,
        "fetch.max.bytes": client.FETCH_BYTES,
        "max.partition.fetch.bytes": client.FETCH_BYTES,
        "message.max.bytes": client.FETCH_BYTES,  # only because it may not exceed the fetch
        "queued.min.messages": 20_000,
        "queued.max.messages.kbytes": 16 << 10,
        "fetch.queue.backoff.ms": 1,  # by default a full queue rests for a whole second
    }


def translate(connection: Connection, error: KafkaError) -> StreamlrError:
    if error.code() == KafkaError._AUTHENTICATION:
        return client.login_failed(error.str())
    if connection.uses_tls and "certificate" in error.str():
        return client.untrusted(error.str())
    if error.code() in REFUSED:
        return client.Refused(error.str())
    if error.code() in DENIED:
        return SourceError(f"Kafka refused the request: {error.str()}")
    return client.unreachable(connection, error.str())


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._causes: deque[KafkaError] = deque(maxlen=20)
        config: dict[str, Any] = {"error_cb": self._causes.append}
        self._admin = AdminClient(common_config(connection) | config)

    def describe(self, topic: str) -> TopicInfo | None:
        with self._translated():
            cluster = self._admin.list_topics(topic, REQUEST_SECONDS)
            found = cluster.topics[topic]
            if found.error:
                if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise KafkaException(found.error)
            # Asking for the id waits for a controller, and the embedded broker has none.
            topic_id = self._topic_id(topic) if cluster.controller_id in cluster.brokers else None
        leaderless = [p.id for p in found.partitions.values() if p.leader < 0]
        return TopicInfo(cluster.cluster_id, topic_id, len(found.partitions), leaderless)

    def _topic_id(self, topic: str) -> str | None:
        asked = ck.TopicCollection([topic])
        answers = self._admin.describe_topics(asked, request_timeout=REQUEST_SECONDS)
        uuid = answers[topic].result().topic_id
        halves = uuid.get_most_significant_bits(), uuid.get_least_significant_bits()
        return client.format_topic_id(struct.pack(">qq", *halves))

    def topic_names(self) -> list[str]:
        with self._translated():
            return list(self._admin.list_topics(timeout=REQUEST_SECONDS).topics)

    def offsets(self, topic: str, partitions: int, time_ms: int) -> dict[int, int]:
        spec = OffsetSpec.for_timestamp(time_ms)
        with self._translated():
            answers = self._admin.list_offsets(
                {TopicPartition(topic, partition): spec for partition in range(partitions)},
                isolation_level=ck.IsolationLevel.READ_COMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def create_topic(self, topic: str, partitions: int) -> None:
        with self._translated():
            self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def commit(self, group: str, topic: str, offsets: dict[int, int]) -> None:
        request = [ck.ConsumerGroupTopicPartitions(group, topic_partitions(topic, offsets))]
        with self._translated():
            sent = self._admin.alter_consumer_group_offsets(
                request, request_timeout=REQUEST_SECONDS
            )
            for partition in sent[group].result().topic_partitions:
                if partition.error:
                    raise KafkaException(partition.error)

    def close(self) -> None:
        del self._admin

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """A request only times out. Why its connection failed comes through the callback."""
        try:
            yield
        except KafkaException as exception:
            self._admin.poll(0)
            causes = [c for c in self._causes if c.code() != KafkaError._ALL_BROKERS_DOWN]
            errors = [translate(self._connection, e) for e in [*causes, exception.args[0]]]
            lasting = [error for error in errors if isinstance(error, SourceError)]
            raise (lasting or errors)[0] from None
        finally:
            self._admin.poll(0)
            self._causes.clear()


class Reader:
    def __init__(
        self, connection: Connection, topic: str, group: str, offsets: dict[int, int]
    ) -> None:
        self.out_of_range = False
        self._topic = topic
        self._ends_reached: dict[int, int] = {}
        self._consumer = ck.Consumer(consumer_config(connection, group))
        self._consumer.assign(topic_partitions(topic, offsets))

    def poll(self, wanted: int, seconds: float) -> list[Run]:
        messages: list[Native] = self._consumer.consume(wanted, seconds)
        if any(map(ck.Message.error, messages)):
            for event in filter(ck.Message.error, messages):
                self._note(event)
            messages = list(filterfalse(ck.Message.error, messages))
        runs = []
        for _, group in groupby(messages, ck.Message.partition):
            run: list[Native] = list(group)
            runs.append(Run(run[0].partition(), run, sum(map(len, run))))
        return runs

    def _note(self, event: Native) -> None:
        """librdkafka retries after any error that is not named here."""
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:
            self._ends_reached[event.partition()] = event.offset()
        elif error.code() in OUT_OF_RANGE:
            self.out_of_range = True
        elif error.code() in UNREADABLE:
            raise SourceError(f"Cannot read {self._topic}[{event.partition()}]: {error.str()}")

    def position(self, partition: int) -> int:
        (polled,) = self._consumer.position([TopicPartition(self._topic, partition)])
        return max(polled.offset, self._ends_reached.get(partition, -1))

    def pause(self, partitions: Collection[int]) -> None:
        self._consumer.pause([TopicPartition(self._topic, p) for p in partitions])

    def resume(self, partitions: Collection[int]) -> None:
        self._consumer.resume([TopicPartition(self._topic, p) for p in partitions])

    def close(self) -> None:
        self._consumer.close()

    def offset(self, message: Native) -> int:
        return int(message.offset())

    def values(self, messages: Iterable[Native]) -> Iterable[bytes | None]:
        return map(ck.Message.value, messages)

    def unpack(self, message: Native) -> Message:
        headers = message.headers() or ()
        return Message(
            message.partition(), message.offset(), message.key(), message.value(), headers
        )


class Producer:
    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        config = {
            "enable.idempotence": True,
            "acks": "all",
            "partitioner": "murmur2_random",  # as Java and kafka-python place keys
            "message.max.bytes": client.MAX_SEND_BYTES,
            "batch.size": client.SEND_BATCH_BYTES,
            "delivery.timeout.ms": client.DELIVERY_SECONDS * 1000,
            "delivery.report.only.error": True,
        }
        self._producer = ck.Producer(common_config(connection) | config)

    def send(
        self, value: bytes | None, key: bytes | None, headers: Headers, on_failure: OnFailure
    ) -> None:
        def report(error: KafkaError | None, _: object = None) -> None:
            if error:
                on_failure(translate(self._connection, error))

        try:
            self._producer.produce(
                self._topic, value, key, headers=list(headers), on_delivery=report
            )
        except KafkaException as exception:
            report(exception.args[0])

    def flush(self, seconds: float) -> bool:
        try:
            return self._producer.flush(seconds) == 0
        except KafkaException as exception:
            raise SourceError(f"Cannot write to {self._topic}: {exception.args[0].str()}") from None

    def close(self) -> None:
        self._producer.purge()
        del self._producer


def topic_partitions(topic: str, offsets: dict[int, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for partition, offset in offsets.items()]


CLIENT = client.Client(Admin, Reader, Producer)
