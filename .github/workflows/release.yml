name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.parts }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          # The oldest Ubuntu at hand, so that its builds ask for the oldest C library.
          - { os: ubuntu-22.04, parts: command wheel archives npm }
          - { os: ubuntu-22.04-arm, parts: command wheel }
          - { os: macos-latest, parts: command wheel }
          - { os: windows-latest, parts: command wheel }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install -c .ci/requirements.txt maturin
      - run: scripts/release.sh dist ${{ matrix.parts }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  draft:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" ./*
        env:
          GH_TOKEN: ${{ github.token }}
