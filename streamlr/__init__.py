"""Online linear regression on Kafka."""
