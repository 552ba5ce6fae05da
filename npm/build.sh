#!/usr/bin/env bash
# Builds arenite.wasm, which is the C library, and gathers the licences. `npm pack` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

# Optimising for size would leave the kernels' tiles in memory, twenty times slower. These keep the rest small.
SMALL=(-inline-threshold=20 -inlinehint-threshold=45 -unroll-runtime=false -unroll-allow-partial=false)
RUSTFLAGS="-Ctarget-feature=+simd128 ${SMALL[*]/#/-Cllvm-args=}" cargo rustc --locked --quiet --package arenite-c --profile web \
    --target wasm32-unknown-unknown --crate-type cdylib -- -Clink-arg=--compress-relocations
cp "${CARGO_TARGET_DIR:-target}/wasm32-unknown-unknown/web/arenite_c.wasm" npm/arenite.wasm
cp LICENSE-* npm
