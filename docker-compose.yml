# The whole system on one host, learning a sample stream. See docs/deployment.md.
name: streamlr

x-streamlr: &streamlr
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s
  logging: &logging
    driver: local # it rotates, which the default does not
  depends_on:
    topics: {condition: service_completed_successfully}

x-settings: &settings
  STREAMLR_BOOTSTRAP_SERVERS: kafka:9092
  STREAMLR_TOPIC: rides
  STREAMLR_CHECKPOINTS: /checkpoints/single
  STREAMLR_HOST: 0.0.0.0
  STREAMLR_PORT: 8000

x-fleet-settings: &fleet-settings
  <<: *settings
  STREAMLR_UPDATES_TOPIC: rides-updates
  STREAMLR_CHECKPOINTS: /checkpoints/fleet

x-ready: &ready
  test:
    - CMD
    - python
    - -c
    - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
  interval: 10s
  timeout: 5s
  start_period: 30s

services:
  kafka:
    image: &kafka-image apache/kafka:4.1.1
    restart: unless-stopped
    logging: *logging
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://localhost:9093,HOST://:9094
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # By size alone, so that no record expires while the stack is stopped.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_RETENTION_BYTES: 256000000
      KAFKA_LOG_SEGMENT_BYTES: 64000000
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9094:9094"]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "9092"]
      interval: 5s
      start_period: 60s

  topics:
    image: *kafka-image
    depends_on:
      kafka: {condition: service_healthy}
    command:
      - sh
      - -ec
      - |
        create="/opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists"
        $$create --topic rides --partitions 4
        $$create --topic rides-updates --partitions 1

  producer:
    <<: *streamlr
    entrypoint: [sh, -c]
    command: [python -m streamlr.demo.rides | streamlr produce - --rate 100]
    environment: *settings

  trainer:
    <<: *streamlr
    command: [train]
    environment: *settings
    healthcheck: *ready
    ports: ["127.0.0.1:8000:8000"]
    volumes: [checkpoints:/checkpoints]

  server:
    <<: *streamlr
    command: [serve]
    environment: *settings
    healthcheck: *ready
    ports: ["127.0.0.1:8080:8000"]
    volumes: [checkpoints:/checkpoints:ro]

  # The fleet learns a second model from the same topic.
  fleet-trainer:
    <<: *streamlr
    profiles: [fleet]
    command: [train]
    environment: *fleet-settings
    healthcheck: *ready
    ports: ["127.0.0.1:8001:8000"]
    volumes: [checkpoints:/checkpoints]

  worker:
    <<: *streamlr
    profiles: [fleet]
    command: [worker]
    environment: *fleet-settings
    healthcheck: *ready
    deploy: {replicas: 2}
    volumes: [checkpoints:/checkpoints:ro]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    logging: *logging
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    logging: *logging
    environment:
      # Anyone who can reach the port may look. There is no account, and so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/streamlr.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

volumes:
  checkpoints:
  grafana:
  kafka:
  prometheus:
