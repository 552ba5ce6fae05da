#!/usr/bin/env bash
# Builds the files of a release into a folder, for this machine where that matters.
#
# Usage: scripts/release.sh FOLDER command|wheel|archives|npm...
#
# `wheel` needs maturin, `archives` and `npm` need rustup, and `npm` needs npm.
set -euo pipefail
usage="usage: scripts/release.sh FOLDER command|wheel|archives|npm..."
mkdir -p "${1:?$usage}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

build_command() {
    local host binary=arenite
    host=$(rustc -vV | sed -n 's/^host: //p')
    [[ $host != *windows* ]] || binary=arenite.exe
    cargo build --release --locked --quiet
    local folder=${CARGO_TARGET_DIR:-target}/release
    "$folder/$binary" run sample/digits.pt2 --calls sample/calls.npz >/dev/null
    tar -czf - LICENSE-APACHE LICENSE-MIT -C "$folder" "$binary" >"$out/arenite-$host.tar.gz"
}

build_wheel() {
    maturin build --release --locked --quiet --out "$out"
}

build_archives() {
    rustup target add thumbv6m-none-eabi thumbv7m-none-eabi thumbv7em-none-eabihf \
        thumbv8m.main-none-eabihf riscv32imac-unknown-none-elf
    local core
    for core in cortex-m0 cortex-m3 cortex-m4 cortex-m33 cortex-m55 rv32imac; do
        scripts/archive.sh "$out" "$core"
    done
}

build_npm() {
    local version
    version=$(cargo pkgid | sed 's/.*[@#]//')
    grep -q "\"version\": \"$version\"" npm/package.json ||
        { echo "Set the version in npm/package.json to $version." >&2 && exit 1; }
    rustup target add wasm32-unknown-unknown
    (cd npm && npm pack --silent --pack-destination "$out")
}

: "${2:?$usage}"
for part in "${@:2}"; do
    declare -F "build_$part" >/dev/null || { echo "$usage" >&2 && exit 2; }
    "build_$part"
done
