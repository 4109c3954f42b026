# Cockpit's default image. A base that has the tools already needs no network.
ARG BASE=python:3.12-slim-bookworm
FROM ${BASE}
RUN missing=""; \
    for tool in bash:bash python3:python3 git:git rg:ripgrep curl:curl ps:procps; do \
        command -v "${tool%:*}" >/dev/null || missing="$missing ${tool#*:}"; \
    done; \
    if [ -n "$missing" ]; then \
        apt-get update \
        && apt-get install -y --no-install-recommends ca-certificates git-lfs make $missing \
        && rm -rf /var/lib/apt/lists/*; \
    fi
