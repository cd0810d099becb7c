"""The adapter for kafka-python."""

from streamlr.kafka.client import Client
from streamlr.kafka.kafka_python.admin import Admin
from streamlr.kafka.kafka_python.producer import Producer
from streamlr.kafka.kafka_python.reader import Reader

CLIENT = Client(Admin, Reader, Producer)
