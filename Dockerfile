FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN packaging/build tarball \
    && mkdir /package \
    && tar -xzf target/packages/*.tar.gz -C /package --strip-components 1

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 rienda \
    && useradd --uid 10001 --gid rienda --no-create-home --home-dir /rienda/state rienda \
    && mkdir /rienda \
    && install -d -m 0700 -o rienda -g rienda /rienda/state
COPY --from=build /package/bin/rienda /usr/local/bin/rienda
COPY config.toml /rienda/config.toml

ENV RIENDA_CONFIG=/rienda/config.toml
WORKDIR /rienda
USER 10001:10001
VOLUME /rienda/state
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["rienda", "health"]
# tini reaps what tools leave behind. It signals the daemon alone, so that tools in flight can finish.
ENTRYPOINT ["tini", "--", "rienda"]
CMD ["serve"]
