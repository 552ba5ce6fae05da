#!/usr/bin/env bash
# Builds arenite.wasm, which is the C library, and gathers the licences. `npm pack` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

RUSTFLAGS=-Ctarget-feature=+simd128 cargo rustc --locked --quiet --package arenite-c --profile web \
    --target wasm32-unknown-unknown --crate-type cdylib
cp "${CARGO_TARGET_DIR:-target}/wasm32-unknown-unknown/web/arenite_c.wasm" npm/arenite.wasm
cp LICENSE-* npm
