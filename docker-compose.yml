# Kafka and Redis for development: no authentication, reachable from this machine only.
#
#   docker compose up --detach --wait
#   export KAFKA_BROKERS=127.0.0.1:9092 REDIS_URL=redis://127.0.0.1:6379
#
# With the profile, it also runs the example pipeline: see docs/deploying.md.
#
#   docker compose --profile pipeline up --build
x-intentgate: &intentgate
  profiles: [pipeline]
  build: .
  init: true
  stop_grace_period: 35s
  depends_on:
    setup: { condition: service_completed_successfully }

x-settings: &settings
  KAFKA_BROKERS: kafka:9094
  REDIS_URL: redis://redis:6379
  INTENTGATE_METRICS_HOST: 0.0.0.0
  INTENTGATE_METRICS_PORT: 9464

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - '127.0.0.1:${INTENTGATE_KAFKA_PORT:-9092}:9092'
    # Once any setting is given, the image drops its own server.properties, so all of them are here.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENERS: CLIENT://:9092,CONTROLLER://localhost:9093,INTERNAL://:9094
      KAFKA_ADVERTISED_LISTENERS: CLIENT://127.0.0.1:${INTENTGATE_KAFKA_PORT:-9092},INTERNAL://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: 'false'
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
    healthcheck:
      # The broker opens this port only once it can serve.
      test: ['CMD', 'bash', '-c', ': </dev/tcp/127.0.0.1/9092']
      interval: 1s
      retries: 90

  redis:
    image: redis:8.8-alpine
    command: ['redis-server', '--maxmemory-policy', 'noeviction', '--appendonly', 'yes']
    ports:
      - '127.0.0.1:${INTENTGATE_REDIS_PORT:-6379}:6379'
    healthcheck:
      test: ['CMD-SHELL', 'redis-cli ping | grep -q PONG']
      interval: 1s
      retries: 30

  setup:
    <<: *intentgate
    command: [setup, examples/support/pipeline.ts]
    environment: *settings
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }

  decider:
    <<: *intentgate
    command: [run, examples/support/pipeline.ts]
    environment:
      <<: *settings
      INTENTGATE_KEYS: ${DECIDER_KEYS:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}

  executor:
    <<: *intentgate
    command: [execute, examples/support/executor.ts]
    environment:
      <<: *settings
      INTENTGATE_KEYS: ${EXECUTOR_KEYS:-}
      REFUNDS_FILE: /home/node/refunds.jsonl

  console:
    <<: *intentgate
    command: [console, examples/support/pipeline.ts, --host, 0.0.0.0, --port, '8080']
    ports:
      - '127.0.0.1:8080:8080'
    environment:
      <<: *settings
      INTENTGATE_KEYS: ${ONCALL_KEYS:-}
