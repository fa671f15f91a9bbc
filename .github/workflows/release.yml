# A tag such as v0.1.0 builds and tries every package, and attaches them to a draft release.
# A run by hand only leaves them as artifacts. Nothing is sent to PyPI.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # As in the Dockerfile. What is built on Debian 12 needs glibc 2.34, and a newer system would raise that.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-venv
      - run: packaging/build
      - run: packaging/try
      - name: Hold the glibc floor
        run: ls target/packages/*manylinux_2_34_*.whl
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: target/packages/

  macos:
    strategy:
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: packaging/build wheel tarball
      - run: packaging/try
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: target/packages/

  release:
    if: github.event_name == 'push'
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Check that the tag names the version in Cargo.toml
        run: ls "rienda-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - run: sha256sum rienda* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes rienda* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
