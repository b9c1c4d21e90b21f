FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin portcullis
# The binary, the few libraries that it links, and the public CAs, for an Ironic that has a public certificate.
RUN install -D target/release/portcullis image/portcullis \
    && ldd image/portcullis | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory image \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt image/etc/ssl/certs/ca-certificates.crt

FROM scratch
LABEL org.opencontainers.image.title=portcullis org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /source/image /
COPY LICENSE /
USER 65532:65532
EXPOSE 8080 8081 9443
ENTRYPOINT ["/portcullis"]
CMD ["serve"]
