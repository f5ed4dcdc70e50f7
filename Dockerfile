# docker build --target cpu -t lymph-tf .
# docker build --target gpu -t lymph-tf:gpu .
FROM python:3.12-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements.lock requirements-gpu.lock setup.cfg setup.py pyproject.toml README.md LICENSE ./
COPY lymph_tf lymph_tf
# The volumes are open to all, so that `docker run --user` can use them too.
RUN pip install -c requirements.lock ".[dask,stardist]" \
    && useradd --create-home --uid 1000 lymph \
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
