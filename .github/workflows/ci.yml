name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-22.04
    timeout-minutes: 75
    container:
      image: debian:12
      # The tests use userfaultfd, process_vm_readv, user namespaces and much shared memory.
      options: >-
        --init --shm-size=4g --ulimit memlock=-1 --cap-add SYS_PTRACE
        --security-opt seccomp=unconfined --security-opt apparmor=unconfined
    env:
      CUDA_HOME: /opt/conda/envs/cuda
    steps:
      - name: Install what the actions need
        run: apt-get update -qq && apt-get install -y -qq bzip2 ca-certificates g++ git
      - uses: actions/checkout@v4
      - name: Install micromamba, and nvcc for the CUDA example
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-root-path: /opt/conda
          environment-name: cuda
          create-args: -c conda-forge cuda-nvcc-impl cuda-version=12
          init-shell: none
      - name: Run CI
        run: |
          git config --global --add safe.directory '*'
          .ci/run
