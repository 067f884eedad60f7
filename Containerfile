# Weir's two images, from release binaries named `weir` and `weir-operator` at the root of the build context:
#
#   buildah bud -f Containerfile --target runtime -t localhost/weir:0.1.0 target/release
#   buildah bud -f Containerfile --target operator -t localhost/weir-operator:0.1.0 target/release
#
# BASE lends its glibc, which must be at least as new as the one that the binaries were linked against.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS libraries
# The loader and libc keep the paths that BASE's own programs find them at, whatever the architecture.
# glibc 2.34 and later resolve host names through /etc/hosts and DNS with no further module.
RUN set -eu; \
    needed=$(ldd /bin/true | grep -o '/[^ ]*'); \
    folder=$(dirname "$(echo "$needed" | grep '/libc\.so')"); \
    mkdir /image; \
    cp --parents --dereference $needed "$folder/libm.so.6" "$folder/libgcc_s.so.1" /image

FROM scratch AS glibc
COPY --from=libraries /image /
ENV PATH=/usr/local/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532

FROM glibc AS operator
COPY weir-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/weir-operator"]

FROM glibc AS runtime
COPY weir /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/weir"]
