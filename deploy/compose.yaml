# A head and some workers on one machine, on a network with no way in or out. From your study's folder:
#
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) RUN_AS=$(id -u):$(id -g) STUDY=my.toml
#   docker compose --file path/to/deploy/compose.yaml up --build --exit-code-from head
name: coseed

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
  user: ${RUN_AS:-1000:1000}
  init: true
  shm_size: 2gb
  cap_drop: [ALL]
  networks: [cluster]

services:
  head:
    <<: *node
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
