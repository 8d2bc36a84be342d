# Any base with Python 3.11 or newer, its venv module and glibc.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# PyPI's torch for Linux brings gigabytes of CUDA. Empty means pip's own sources.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
ENV PATH=/opt/podberth/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 HATCH_BUILD_NO_HOOKS=1
WORKDIR /src

COPY constraints.txt pyproject.toml ./
RUN python3 -m venv /opt/podberth \
    && pip install --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} -c constraints.txt torch \
    && torch=$(echo /opt/podberth/lib/python3*/site-packages/torch) \
    && if [ -e "$torch/lib/libtorch_cuda.so" ]; then echo "That torch is a CUDA build: set TORCH_INDEX" >&2; exit 1; fi \
    && rm -rf "$torch/test" "$torch/include" \
    && find "$torch/bin" -type f ! -name torch_shm_manager -delete \
    && python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt torch

COPY LICENSE README.md ./
COPY model model
COPY scheduler scheduler
COPY sim sim
COPY deploy/image/podberth_image.py ./
# "generic" makes machine code, and cache keys, that hold on every CPU of this architecture.
RUN pip install --no-deps . \
    && packages=$(echo /opt/podberth/lib/python3*/site-packages) \
    && rm -r "$packages/podberth_sim" /opt/podberth/bin/podberth-sim \
    && pip uninstall --yes pip \
    && cp podberth_image.py "$packages" \
    && NUMBA_CPU_NAME=generic python -m podberth_image \
    && rm "$packages"/podberth_model/machine_code/built/*.part \
    && chmod -R a+rX,go-w /opt/podberth

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=podberth \
      org.opencontainers.image.description="A Kubernetes scheduler extender with a small learned value network" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/podberth /opt/podberth
ENV PATH=/opt/podberth/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    NUMBA_CPU_NAME=generic
USER 65532:65532
# Fails the build if this user would have to compile a kernel.
RUN python -m podberth_image --check
ENTRYPOINT ["podberth"]
CMD ["serve"]
