# From the top of the repository: docker build -f deploy/Dockerfile -t fsgate:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY policies policies
COPY schemas schemas
COPY src src
RUN cargo build --release --locked --bin fsgate

FROM debian:bookworm-slim
# The certificates are for reaching an OIDC issuer.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tesseract-ocr \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 fsgate \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin fsgate \
    && install -d -o fsgate -g fsgate -m 0700 /var/lib/fsgate \
    && install -d -o fsgate -g fsgate /srv/fsgate
COPY --from=build /build/target/release/fsgate /usr/local/bin/fsgate
USER 10001:10001
# In the environment, so that `token` and `audit` find it too.
ENV FSGATE_STATE_DIR=/var/lib/fsgate
VOLUME /var/lib/fsgate
EXPOSE 8000
ENTRYPOINT ["fsgate"]
CMD ["--transport", "http", "--host", "0.0.0.0", "--port", "8000", "--lock-root", "/srv/fsgate"]
