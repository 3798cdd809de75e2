# From the top of the checkout:  docker build -f deploy/Dockerfile -t broadstreet:0.2.0 .

FROM python:3.15-slim AS base
ENV PATH=/opt/venv/bin:$PATH

FROM base AS install
COPY . /source
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir --constraint /source/deploy/constraints.txt /source

# A small replay compiles the worker's kernels. The servers that it fetches stay in this stage.
FROM install AS warm
WORKDIR /source/tests/cases/risk
RUN NUMBA_CACHE_DIR=/opt/kernels broadstreet replay friends.jsonl --follows friends.follows.csv \
    && chmod -R a+rX /opt/kernels

FROM base
RUN useradd --uid 10001 --no-create-home --home-dir /tmp broadstreet
COPY --from=install /opt/venv /opt/venv
COPY --from=warm /opt/kernels /opt/kernels
COPY deploy/entrypoint.sh /opt/entrypoint.sh
ENV NUMBA_CACHE_DIR=/tmp/kernels PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 6066
ENTRYPOINT ["/bin/sh", "/opt/entrypoint.sh"]
CMD ["worker"]
