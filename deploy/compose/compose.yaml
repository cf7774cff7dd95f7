# deploy/make-secrets deploy/compose
# docker compose -f deploy/compose/compose.yaml up --build
name: reins

x-reins: &reins
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  configs:
    - {source: reins, target: /etc/reins/reins.toml}
  volumes: ["./tenants.d:/etc/reins/tenants.d:ro"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  # SIGTERM, after which the next container goes on with the work; see drain_timeout.
  stop_grace_period: 45s
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9090/readyz"]
    interval: 5s

services:
  session:
    <<: *reins
    command: [serve, session, --listen, ":7070", --advertise, "session:7070"]
    ports: ["127.0.0.1:7070:7070"]
    env_file: [secrets/session.env, secrets/nats.env]
    secrets: [ca.crt, service.crt, service.key, api.crt, api.key, local.key]
    depends_on:
      postgres: {condition: service_healthy}
      # Compose stops these after session, which needs them while it drains.
      policy: {condition: service_started}
      dispatch: {condition: service_started}

  policy:
    <<: *reins
    command: [serve, policy, --listen, ":7070"]
    secrets: [ca.crt, service.crt, service.key, policy.key]

  dispatch:
    <<: *reins
    command: [serve, dispatch, --listen, ":7070", --advertise, "dispatch:7070"]
    secrets: [ca.crt, service.crt, service.key]
    volumes: ["./tenants.d:/etc/reins/tenants.d:ro", "workspaces:/srv/workspaces", "dispatch:/var/lib/reins"]
    # Keeps commands from the memory of the other services. Change it together with [limits] in reins.toml.
    mem_limit: 12g
    memswap_limit: 12g
    depends_on: [policy]
    # The sandbox makes user namespaces and mounts /proc in them, which Docker's
    # default profiles forbid. It needs no capability and no root. On Ubuntu
    # 24.04, unconfined is not enough: see the file named apparmor.
    security_opt: ["no-new-privileges:true", seccomp=unconfined, "apparmor=${REINS_APPARMOR:-unconfined}", systempaths=unconfined]

  driver:
    <<: *reins
    command: [serve, driver]
    env_file: [secrets/nats.env]
    secrets: [ca.crt, service.crt, service.key]

  nats:
    image: nats:2
    command: [--config, /etc/nats/nats.conf]
    configs:
      - {source: nats, target: /etc/nats/nats.conf}
    env_file: [secrets/nats.env]
    secrets: [nats.crt, nats.key]
    volumes: ["nats:/data"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    # PostgreSQL takes only a key that is its own and private.
    entrypoint:
      - sh
      - -c
      - >-
        install -o postgres -m 600 /run/secrets/postgres.key /run/postgres.key &&
        exec docker-entrypoint.sh postgres -c ssl=on
        -c ssl_cert_file=/run/secrets/postgres.crt -c ssl_key_file=/run/postgres.key
    environment: {POSTGRES_USER: reins}
    env_file: [secrets/postgres.env]
    secrets: [postgres.crt, postgres.key]
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reins]
      interval: 2s
      retries: 30

configs:
  reins: {file: reins.toml}
  nats: {file: nats.conf}

secrets:
  ca.crt: {file: secrets/ca.crt}
  service.crt: {file: secrets/service.crt}
  service.key: {file: secrets/service.key}
  api.crt: {file: secrets/api.crt}
  api.key: {file: secrets/api.key}
  local.key: {file: secrets/local.key}
  policy.key: {file: secrets/policy.key}
  nats.crt: {file: secrets/nats.crt}
  nats.key: {file: secrets/nats.key}
  postgres.crt: {file: secrets/postgres.crt}
  postgres.key: {file: secrets/postgres.key}

volumes:
  dispatch:
  workspaces:
  nats:
  postgres:
