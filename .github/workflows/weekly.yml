# The jobs of `.ci/run release`, and the suite on torch's nightly build.
name: Weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.job }}
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        job:
          [all_on_newest, all_between, all_on_oldest, platforms, rocrand, cards, installs, sanitizers, nightly]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ matrix.job }}
