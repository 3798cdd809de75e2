# One machine: Kafka, Redis, two workers and the friends job. See docs/deploy.md.
# The servers ask for no password, so every port is published on loopback only.
name: broadstreet

x-broadstreet: &broadstreet
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    BROADSTREET_KAFKA: kafka:19092
    BROADSTREET_REDIS: redis://redis:6379
    BROADSTREET_HTTP: 0.0.0.0:6066
    BROADSTREET_TOKEN: ${BROADSTREET_TOKEN:?set it to a secret of 16 characters or more}
    # Passed through if set, so that the workers and commands on the host apply the same rules.
    BROADSTREET_SECRET_KEY:
    BROADSTREET_AGGREGATE_ONLY:
    BROADSTREET_RETENTION_DAYS:
    BROADSTREET_TRACE_DAYS:
    BROADSTREET_HOME_DAYS:
    BROADSTREET_HISTORY_DAYS:
    BROADSTREET_NOTIFY:
    # These two are absolute paths on the host, of files that are mounted below.
    BROADSTREET_COHORT: ${BROADSTREET_COHORT:+/mnt/cohort${BROADSTREET_COHORT}}
    BROADSTREET_IGNORE_POINTS: ${BROADSTREET_IGNORE_POINTS:+/mnt/points${BROADSTREET_IGNORE_POINTS}}
  volumes:
    - type: bind
      source: ${BROADSTREET_COHORT:-/dev/null}
      target: /mnt/cohort${BROADSTREET_COHORT:-}
      read_only: true
    - type: bind
      source: ${BROADSTREET_IGNORE_POINTS:-/dev/null}
      target: /mnt/points${BROADSTREET_IGNORE_POINTS:-}
      read_only: true
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-worker: &worker
  <<: *broadstreet
  command: [worker]
  stop_grace_period: 30s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:6066/readyz")
    interval: 15s
    start_period: 1m

services:
  worker:
    <<: *worker
    ports: ["127.0.0.1:6066:6066"]

  # These publish no port, so there can be any number: --scale more-workers=3
  more-workers: *worker

  friends:
    <<: *broadstreet
    command: [friends, --every, 1h]

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  redis:
    image: redis:8.8
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  kafka:
  redis:
