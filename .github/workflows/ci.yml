# Calls the steps of .ci/run, but for .ci/cluster, which needs cgroup v1. It passes actionlint, but has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/lint

  tests:
    name: ${{ matrix.step }}
    strategy:
      fail-fast: false
      matrix:
        step: [test, components, stacks, package]
    runs-on: ubuntu-latest
    container:
      image: python:3.11-bookworm
      # The tests make namespaces and mounts, fill /dev/shm, and need a pid 1 that reaps orphans.
      options: --privileged --init --shm-size 2g
    timeout-minutes: 30
    env:
      JOBTOP_TEST_NO_SKIPS: "" # some tests need cgroup v1, which GitHub's runners lack
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/install
      - run: .ci/${{ matrix.step }}
