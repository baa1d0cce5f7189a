# The team's server on PostgreSQL and, with --profile gpu, a worker on the same machine.
# docker compose --env-file server.env up --detach
name: nightbench

x-image: &image
  image: nightbench
  pull_policy: build
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped

services:
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in server.env}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, "127.0.0.1", --username, prefect]
      interval: 5s

  server:
    <<: *image
    # Every address of the container. The machine publishes it on loopback alone.
    command: [prefect, --no-prompt, server, start, --host, "0.0.0.0"]
    ports:
      - "127.0.0.1:4200:4200"
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_SERVER_API_AUTH_STRING:?set it in server.env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@database/prefect
      PREFECT_SERVER_REGISTER_BLOCKS_ON_START: "false"
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /var/lib/nightbench/ui
    networks: [default, database]
    depends_on:
      database:
        condition: service_healthy

  worker:
    <<: *image
    profiles: [gpu]
    command: >-
      prefect worker start --pool nightbench --type process
      --work-queue ${QUEUE:-default} --limit 1 --no-create-pool-if-not-found --install-policy never
    env_file:
      - path: host.env
        required: false
    environment:
      NIGHTBENCH_CONFIG: /var/lib/nightbench/nightbench.toml
      no_proxy: server,127.0.0.1,localhost,${no_proxy:-}
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_SERVER_API_AUTH_STRING}
    volumes:
      - /var/lib/nightbench:/var/lib/nightbench # the config, SSH keys, caches and a folder store
      - /tmp:/tmp # the GPU leases, which the machine's other users must see
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
    depends_on: [server]

networks:
  database:
    internal: true

volumes:
  database:
