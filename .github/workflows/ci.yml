name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.job }}
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        job: [newest, lint, oldest]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ matrix.job }}
