# tensorflow-2.22-cuda12.9-cudnn9.10, rendered by dlmarks. In this folder: docker build .
FROM debian:bookworm-slim AS base

# Packages and mirror settings stay behind in this stage.
FROM base AS build
COPY install.sh /opt/dlmarks-build/install.sh
COPY conda.txt /opt/dlmarks-build/conda.txt
COPY wheels.txt /opt/dlmarks-build/wheels.txt
COPY packages /opt/dlmarks-build/packages
RUN sh /opt/dlmarks-build/install.sh /opt/stack

FROM base
COPY --from=build /opt/stack /opt/stack
RUN mkdir -p /dlmarks/in /dlmarks/out /dlmarks/home /work && { /sbin/ldconfig || true; }
ENV PATH="/opt/stack/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENV LANG="C.UTF-8"
ENV PYTHONNOUSERSITE="1"
ENV LD_LIBRARY_PATH="/opt/stack/lib/nvidia"
LABEL org.dlmarks.stack="tensorflow-2.22-cuda12.9-cudnn9.10"
LABEL org.dlmarks.recipe="DIGEST"
ENTRYPOINT []
CMD ["python"]
