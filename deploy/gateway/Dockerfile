# The virga command. In the repository's root, run:
#   docker build -f deploy/gateway/Dockerfile -t virga .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -o /out/virga ./cmd/virga

FROM alpine:3
WORKDIR /app
COPY --from=build /out/virga /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["virga"]
