# Three nodes, each with every role:
#   docker compose up
#   from the host: 127.0.0.1:9092, from other containers: quire-1:9092
#
# A second cluster, with brokers and bookies apart:
#   docker compose --profile split up broker-1 broker-2
#   from the host: 127.0.0.1:9392, from other containers: broker-1:9092
#
# docs/docker.md has the rest.

x-container: &container
  image: quire:local
  # The image is built here. One of that name in a registry would be a stranger's.
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  restart: unless-stopped
  # Time to hand partitions over.
  stop_grace_period: 30s
  depends_on:
    secret: { condition: service_completed_successfully }

x-cluster-port: &cluster-port
  QUIRE_CLUSTER_LISTEN: 0.0.0.0:9094
  QUIRE_CLUSTER_SECRET_FILE: /secret/cluster

# Clients are told the addresses of the listener that they came in by.
x-listeners: &listeners
  QUIRE_KAFKA_LISTEN: DOCKER://0.0.0.0:9092,HOST://0.0.0.0:19092

x-quire-environment: &quire-environment
  <<: [*cluster-port, *listeners]
  QUIRE_JOIN: quire-1:9094,quire-2:9094,quire-3:9094
  QUIRE_BOOTSTRAP_EXPECT: "3"

x-bookie-environment: &bookie-environment
  <<: *cluster-port
  QUIRE_ROLES: bookie,meta
  QUIRE_JOIN: &bookies bookie-1:9094,bookie-2:9094,bookie-3:9094
  QUIRE_BOOTSTRAP_EXPECT: "3"

x-broker-environment: &broker-environment
  <<: [*cluster-port, *listeners]
  QUIRE_ROLES: broker
  QUIRE_JOIN: *bookies

services:
  # Builds the image, makes the cluster secret on the first start, and exits.
  secret:
    <<: *container
    build:
      context: .
      args: [BUILDER]
    command: [secret, /secret/cluster]
    network_mode: none
    healthcheck: { disable: true }
    volumes: ["secret:/secret"]

  quire-1:
    <<: *node
    environment:
      <<: *quire-environment
      QUIRE_NODE_ID: "1"
      QUIRE_CLUSTER_ADVERTISE: quire-1:9094
      QUIRE_KAFKA_ADVERTISE: DOCKER://quire-1:9092,HOST://127.0.0.1:9092
    ports: ["127.0.0.1:9092:19092", "127.0.0.1:8081:8081"]
    volumes: ["quire-1:/data", "secret:/secret:ro"]

  quire-2:
    <<: *node
    environment:
      <<: *quire-environment
      QUIRE_NODE_ID: "2"
      QUIRE_CLUSTER_ADVERTISE: quire-2:9094
      QUIRE_KAFKA_ADVERTISE: DOCKER://quire-2:9092,HOST://127.0.0.1:9192
    ports: ["127.0.0.1:9192:19092", "127.0.0.1:8181:8081"]
    volumes: ["quire-2:/data", "secret:/secret:ro"]

  quire-3:
    <<: *node
    environment:
      <<: *quire-environment
      QUIRE_NODE_ID: "3"
      QUIRE_CLUSTER_ADVERTISE: quire-3:9094
      QUIRE_KAFKA_ADVERTISE: DOCKER://quire-3:9092,HOST://127.0.0.1:9292
    ports: ["127.0.0.1:9292:19092", "127.0.0.1:8281:8081"]
    volumes: ["quire-3:/data", "secret:/secret:ro"]

  bookie-1:
    <<: *node
    profiles: [split]
    environment:
      <<: *bookie-environment
      QUIRE_NODE_ID: "1"
      QUIRE_CLUSTER_ADVERTISE: bookie-1:9094
    volumes: ["bookie-1:/data", "secret:/secret:ro"]

  bookie-2:
    <<: *node
    profiles: [split]
    environment:
      <<: *bookie-environment
      QUIRE_NODE_ID: "2"
      QUIRE_CLUSTER_ADVERTISE: bookie-2:9094
    volumes: ["bookie-2:/data", "secret:/secret:ro"]

  bookie-3:
    <<: *node
    profiles: [split]
    environment:
      <<: *bookie-environment
      QUIRE_NODE_ID: "3"
      QUIRE_CLUSTER_ADVERTISE: bookie-3:9094
    volumes: ["bookie-3:/data", "secret:/secret:ro"]

  broker-1:
    <<: *node
    profiles: [split]
    depends_on: [bookie-1, bookie-2, bookie-3]
    environment:
      <<: *broker-environment
      QUIRE_NODE_ID: "11"
      QUIRE_CLUSTER_ADVERTISE: broker-1:9094
      QUIRE_KAFKA_ADVERTISE: DOCKER://broker-1:9092,HOST://127.0.0.1:9392
    ports: ["127.0.0.1:9392:19092", "127.0.0.1:8381:8081"]
    volumes: ["secret:/secret:ro"]

  broker-2:
    <<: *node
    profiles: [split]
    depends_on: [bookie-1, bookie-2, bookie-3]
    environment:
      <<: *broker-environment
      QUIRE_NODE_ID: "12"
      QUIRE_CLUSTER_ADVERTISE: broker-2:9094
      QUIRE_KAFKA_ADVERTISE: DOCKER://broker-2:9092,HOST://127.0.0.1:9492
    ports: ["127.0.0.1:9492:19092", "127.0.0.1:8481:8081"]
    volumes: ["secret:/secret:ro"]

volumes:
  secret:
  quire-1:
  quire-2:
  quire-3:
  bookie-1:
  bookie-2:
  bookie-3:
