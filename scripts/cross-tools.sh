#!/usr/bin/env bash
# Gets Rust's cross targets, the C cross compilers, CMake, cbindgen and QEMU, on Debian or Ubuntu.
#
# Usage: scripts/cross-tools.sh DIR && . DIR/env.sh
#
# DIR is a folder for this alone. A second run finds everything there, and does nothing.
set -euo pipefail

TARGETS=(thumbv7em-none-eabihf thumbv8m.main-none-eabihf thumbv6m-none-eabi riscv32imac-unknown-none-elf aarch64-unknown-linux-gnu
    wasm32-unknown-unknown)
EMULATORS=(qemu-system-arm qemu-system-riscv32 qemu-aarch64)

mkdir -p "${1:?usage: cross-tools.sh DIR}/bin"
DIR=$(realpath "$1")
PATH=$DIR/bin:$PATH

has() { command -v "$@" >/dev/null; }

apt_get() {
    local as_root=()
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

get_packages() {
    local packages=() emulator lacks_qemu=
    has arm-none-eabi-gcc || packages+=(gcc-arm-none-eabi libnewlib-arm-none-eabi)
    has aarch64-linux-gnu-gcc || packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
    has cmake || packages+=(cmake make)
    for emulator in "${EMULATORS[@]}"; do has "$emulator" || lacks_qemu=1; done
    [ ${#packages[@]} -gt 0 ] || [ -n "$lacks_qemu" ] || return 0

    apt_get update
    # Debian 12 has a cbindgen that reads today's Rust under this name.
    if ! has cbindgen && apt-cache show cbindgen-web >/dev/null 2>&1; then packages+=(cbindgen-web); fi
    [ -z "$lacks_qemu" ] || unpack_qemu
    apt_get install --no-install-recommends --no-remove "${packages[@]}" >/dev/null
}

# To install it could remove another version of qemu-utils that the machine has.
unpack_qemu() {
    local root=$DIR/qemu wanted=(qemu-system-arm qemu-system-misc qemu-user) needed deb emulator triple
    needed=$(apt-get install --simulate --no-install-recommends "${wanted[@]}" | awk '/^Inst/ {print $2}')
    rm -rf "$root"
    mkdir -p "$root/debs"
    (cd "$root/debs" && printf '%s\n' "${wanted[@]}" "$needed" | sort -u | xargs apt-get download -qq)
    for deb in "$root"/debs/*.deb; do dpkg -x "$deb" "$root"; done
    rm -r "$root/debs"
    triple=$(uname -m)-linux-gnu
    for emulator in "${EMULATORS[@]}"; do
        printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
            "$root/usr/lib/$triple:$root/lib/$triple" "$root/usr/bin/$emulator" >"$DIR/bin/$emulator"
        chmod +x "$DIR/bin/$emulator"
    done
}

has_target() { [ -d "$(rustc --print target-libdir --target "$1")" ]; }

get_targets() {
    local target missing=()
    for target in "${TARGETS[@]}"; do has_target "$target" || missing+=("$target"); done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! timeout 120 rustup target add "${missing[@]}" 2>/dev/null; then
        echo "rustup cannot add the targets, so their libraries are built from source."
        build_targets "${missing[@]}"
    fi
}

# Builds them in a copy of the toolchain, with the source from conda-forge. Projects then use plain
# stable Cargo.
build_targets() {
    local copy=$DIR/rust version target crates
    version=$(rustc --version | cut -d' ' -f2)
    if [ "$(cat "$copy/version" 2>/dev/null)" != "$version" ]; then
        rm -rf "$copy" "$DIR/source"
        mkdir "$copy"
        cp -a "$(rustc --print sysroot)"/{bin,lib} "$copy"
        micromamba create --quiet --yes --prefix "$DIR/source" --channel conda-forge --no-deps \
            "rust-src=$version" >/dev/null
        rm -rf "$copy/lib/rustlib/src"
        cp -a "$DIR/source/lib/rustlib/src" "$copy/lib/rustlib"
        rm -r "$DIR/source"
        echo "$version" >"$copy/version"
    fi
    local jobs=()
    for target; do
        [ ! -d "$copy/lib/rustlib/$target/lib" ] || continue
        if [[ $target == *-linux-* ]]; then crates=std,test; else crates=core; fi
        build_library "$copy" "$target" "$crates" &
        jobs+=($!)
    done
    wait_for "${jobs[@]}"
}

build_library() {
    local copy=$1 target=$2 crates=$3 seed=$DIR/seed-$2 level=3
    # That one only runs tests, and compiles in half the time this way.
    [ "$crates" = core ] || level=1
    rm -rf "$seed"
    mkdir -p "$seed/lib" "$copy/lib/rustlib/$target"
    echo '#![no_std]' >"$seed/lib.rs"
    printf '[package]\nname = "seed"\nedition = "2024"\n[lib]\npath = "lib.rs"\n[workspace]\n' >"$seed/Cargo.toml"
    PATH=$copy/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=-Cembed-bitcode=yes \
        CARGO_PROFILE_RELEASE_OPT_LEVEL=$level cargo build --quiet --release --target "$target" \
        --manifest-path "$seed/Cargo.toml" --target-dir "$seed/target" -Zbuild-std="$crates"
    rm "$seed/target/$target"/release/deps/libseed-*
    cp "$seed/target/$target"/release/deps/*.{rlib,rmeta} "$seed/lib"
    mv "$seed/lib" "$copy/lib/rustlib/$target"
    rm -r "$seed"
}

wait_for() {
    local job
    for job; do wait "$job"; done
}

get_packages &
packages=$!
get_targets
wait_for "$packages"

# It is put in place whole, since a step that runs beside this one may be reading it.
cat >"$DIR/env.$$" <<END
export PATH="$DIR/bin:$DIR/rust/bin:\$PATH"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
END
mv "$DIR/env.$$" "$DIR/env.sh"
