# From the repository's root: docker build -f examples/orders/Dockerfile -t NAME:TAG .
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends python3-psycopg2 && rm -r /var/lib/apt/lists
COPY examples/orders/orders.py /app/
COPY clients/python/src/snowlease /app/snowlease
USER 1000
