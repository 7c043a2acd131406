# A head and some workers on one machine, on a network with no way in or out. From your study's folder:
#
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) RUN_AS=$(id -u):$(id -g) STUDY=my.toml
#   export COMPOSE_FILE=path/to/deploy/compose.yaml
#   docker compose up --build --detach && docker logs --follow coseed-head
#   docker wait coseed-head   # prints the run's exit status
#   docker compose down
#
# Compose's own way to get that status would end the run as soon as one worker is lost.
name: coseed

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES: "2000000000"  # within shm_size, or the store goes to disk
  user: ${RUN_AS:-1000:1000}
  init: true
  shm_size: 2gb
  cap_drop: [ALL]
  networks: [cluster]

services:
  head:
    <<: *node
    container_name: coseed-head
    command: [head.sh, "${WORKERS:-2}", "${STUDY:-ts-marl}", "${OUT:-results/cluster}"]
    volumes:
      - ${PWD}:/studies
  worker:
    <<: *node
    command: [ray-node.sh, --address, "head:6379"]
    depends_on: [head]
    deploy:
      replicas: ${WORKERS:-2}

networks:
  cluster:
    internal: true
