"""The adapter for librdkafka, through confluent-kafka."""

from streamlr.kafka.client import Client
from streamlr.kafka.librdkafka.admin import Admin
from streamlr.kafka.librdkafka.producer import Producer
from streamlr.kafka.librdkafka.reader import Reader

CLIENT = Client(Admin, Reader, Producer)
