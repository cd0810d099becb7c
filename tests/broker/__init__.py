"""Real Apache Kafka on loopback, for tests, benchmarks and trials."""

from tests.broker.cluster import Cluster
from tests.broker.topics import Kafka

__all__ = ["Cluster", "Kafka"]
