"""A seeded fault campaign and a soak, on Kafka clusters and stores that they start themselves."""
