# docker build --target cpu -t lymph-tf .
# docker build --target gpu -t lymph-tf:gpu .
# BASE may be any Debian or Ubuntu image that has Python 3.11 to 3.13 with venv.
ARG BASE=docker.io/library/python:3.12-slim-bookworm
FROM ${BASE} AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/lymph-tf/bin:$PATH
WORKDIR /src
COPY requirements.lock requirements-gpu.lock setup.cfg setup.py pyproject.toml README.md LICENSE ./
COPY lymph_tf lymph_tf
# StarDist has no wheel for Linux on Arm, and the image has no compiler.
# The volumes are open to all, so that `docker run --user` can use them too.
RUN python3 -m venv /opt/lymph-tf \
    && extras=dask,tensorboard \
    && if [ "$(uname -m)" = x86_64 ]; then extras=$extras,stardist; fi \
    && pip install -c requirements.lock ".[$extras]" \
    && useradd --create-home --non-unique --uid 1000 lymph \
    && install -d -m 1777 /data /cache /weights
ENV LYMPH_TF_CACHE=/cache HF_HOME=/weights KERAS_HOME=/weights/keras MPLCONFIGDIR=/cache/matplotlib
VOLUME ["/data", "/cache", "/weights"]
ENTRYPOINT ["lymph-tf"]
CMD ["--help"]

# CUDA comes as wheels, so the host needs only its driver and the NVIDIA Container Toolkit.
FROM base AS gpu
RUN pip install -c requirements-gpu.lock ".[gpu]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data

FROM base AS cpu
USER 1000
WORKDIR /data
