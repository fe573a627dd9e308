# Any Debian base with Python 3.11 and its venv module will do: constraints.txt pins for that version.
ARG BASE=python:3.11.14-slim-bookworm
FROM ${BASE}

# LightGBM needs OpenMP. Debian withdraws superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-log-init --home-dir /tmp --no-create-home rulewood \
    && install -d -o rulewood -g rulewood /workspace \
    && install -d /data \
    && python3 -m venv /opt/rulewood

ENV PATH=/opt/rulewood/bin:$PATH

COPY . /src
# xgboost-cpu is the same library without its GPU code and NVIDIA's packages.
RUN sed -i -E 's/\bxgboost([>=]=)/xgboost-cpu\1/' /src/pyproject.toml /src/constraints.txt \
    && PIP_CONSTRAINT=/src/constraints.txt pip install --no-cache-dir /src \
    && install -m 755 /src/docker/entrypoint.sh /usr/local/bin/entrypoint \
    && install -d /opt/kernels \
    && entrypoint python /src/docker/compile_kernels.py \
    && cp -R /tmp/kernels/. /opt/kernels \
    && chmod -R a+rX /opt/kernels \
    && rm -rf /src /tmp/kernels

ENV HOME=/tmp \
    RULEWOOD_WORKSPACE=/workspace \
    RULEWOOD_DATA_DIR=/data \
    RULEWOOD_HEALTH_FILE=/tmp/rulewood-health
USER 10001:10001
WORKDIR /workspace
VOLUME /workspace
EXPOSE 8000
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s CMD ["python", "-P", "-m", "rulewood_server.health"]
ENTRYPOINT ["entrypoint", "rulewood"]
CMD ["serve"]
