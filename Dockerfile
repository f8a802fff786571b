# Targets: cpu (the default), gpu, and ray for re-scoring on a cluster.
# The base may be any Debian image whose `python` is 3.11 or newer and has `venv`.
ARG BASE=python:3.11-slim
FROM $BASE AS base
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
# The images have no C compiler, which torch would need to build Triton kernels on a GPU.
ENV TORCH_DISABLE_NATIVE_JIT=1

FROM base AS build
RUN python -m venv /opt/venv
WORKDIR /src
COPY constraints.txt .

FROM build AS build-cpu
# Where torch's build without CUDA comes from. It is installed first, so that a change to the source keeps its layer.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN pip install --constraint constraints.txt '.[cpu]'
# The bundle that the image serves: builtin:sentiment or builtin:abuse.
ARG BUNDLE=builtin:sentiment
RUN mc2f pack "$BUNDLE" --out /opt/bundle

# The torch wheel from PyPI brings its own CUDA libraries; the host supplies the driver.
FROM build AS build-gpu
COPY . .
RUN pip install --constraint constraints.txt '.[gpu]'

FROM build-cpu AS build-ray
RUN pip install --constraint constraints.txt '.[cpu,ray]' 'ray[default]'

FROM base AS serving
RUN useradd --uid 10001 --no-create-home --home-dir /tmp mc2f
# A new volume that is mounted at one of these takes this owner.
RUN install --directory --owner 10001 /audit /tmp/mc2f
COPY --from=build-cpu /opt/bundle /opt/bundle
COPY NOTICE /opt/NOTICE
ENV MC2F_BUNDLE=/opt/bundle MC2F_HOST=0.0.0.0 MC2F_CACHE_DIR=/tmp/mc2f HF_HUB_OFFLINE=1 HOME=/tmp
# It listens on every address, so it starts only with an API key, or with MC2F_REQUIRE_KEY=false.
ENV MC2F_REQUIRE_KEY=true
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=120s \
    CMD python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:${MC2F_PORT:-8000}/health/ready', timeout=5)"
ENTRYPOINT ["mc2f"]
CMD ["serve"]

FROM serving AS gpu
COPY --from=build-gpu /opt/venv /opt/venv
ENV MC2F_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib PATH=$PATH:/usr/local/nvidia/bin

FROM serving AS ray
USER root
# KubeRay's probes call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists
COPY --from=build-ray /opt/venv /opt/venv
USER 10001
HEALTHCHECK NONE
ENTRYPOINT []

FROM serving AS cpu
COPY --from=build-cpu /opt/venv /opt/venv
