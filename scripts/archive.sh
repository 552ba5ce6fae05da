#!/usr/bin/env bash
# Packs the C library for one core, with its header and its CMake file. A firmware then builds with no Rust.
#
# Usage: scripts/archive.sh FOLDER CORE [DTYPE...]
#
# It writes FOLDER/arenite-CORE.tar.gz. Naming dtypes leaves out the kernels of the others.
set -euo pipefail
usage="usage: scripts/archive.sh FOLDER cortex-m0|cortex-m3|cortex-m4|cortex-m33|cortex-m55|rv32imac [DTYPE...]"
out=$(realpath -m "${1:?$usage}") core=${2:?$usage}
build=$(realpath -m "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}")
cd "$(dirname "$0")/.."

case $core in
    cortex-m0) target=thumbv6m-none-eabi ;;
    cortex-m3) target=thumbv7m-none-eabi ;;
    cortex-m4) target=thumbv7em-none-eabihf ;;
    cortex-m33 | cortex-m55)
        target=thumbv8m.main-none-eabihf
        export RUSTFLAGS="-Ctarget-cpu=$core"
        ;;
    rv32imac) target=riscv32imac-unknown-none-elf ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
features=()
for dtype in "${@:3}"; do features+=(--features "arenite-runtime/$dtype"); done
cargo build --locked --quiet --package arenite-c --profile firmware --target "$target" --target-dir "$build" "${features[@]}"

staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT
mkdir -p "$out" "$staged/arenite/lib"
cp -r capi/include capi/CMakeLists.txt LICENSE* "$staged/arenite"
cp "$build/$target/firmware/libarenite_c.a" "$staged/arenite/lib"
tar -czf "$staged/archive" -C "$staged" arenite
mv "$staged/archive" "$out/arenite-$core.tar.gz"
