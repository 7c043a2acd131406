# From the top of the checkout: docker build --file deploy/Dockerfile --tag coseed:0.1.0 .
FROM python:3.13-slim

# KubeRay probes its pods with wget, and submits jobs through the server that ray[default] adds.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /src/
COPY numerics /src/numerics
COPY runtime /src/runtime
COPY plant /src/plant
COPY agents /src/agents
COPY study /src/study
RUN pip install --no-cache-dir /src 'ray[default]==2.61.0' && rm -rf /src
COPY deploy/ray-node.sh deploy/head.sh /usr/local/bin/

# KubeRay calls `ray start` itself, so the image repeats what ray-node.sh does against Ray's outward requests.
RUN useradd --create-home --uid 1000 coseed && echo '{}' >/home/coseed/ray_bootstrap_config.yaml
ENV HOME=/home/coseed XDG_CACHE_HOME=/tmp/cache \
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere RAY_worker_niceness=0 \
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
USER 1000
WORKDIR /studies
CMD ["coseed", "--help"]
