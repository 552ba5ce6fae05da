//! Says whether the target is a Cortex-M with DSP instructions, and with Helium, which `cfg` cannot on stable Rust.

use std::env;

/// The flags that give an Armv8-M target Helium, and the others that give it DSP instructions.
const HELIUM: [&str; 3] = ["+mve.fp", "cortex-m55", "cortex-m85"];
const DSP: [&str; 4] = ["+dsp", "+mve", "cortex-m33", "cortex-m35p"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(cortex_m_dsp, cortex_m_helium)");
    let [target, flags] =
        ["TARGET", "CARGO_ENCODED_RUSTFLAGS"].map(|name| env::var(name).unwrap_or_default());
    let has = |wanted: &[&str]| flags.split(['\x1f', '=', ',']).any(|flag| wanted.contains(&flag));
    let is_mainline = target.starts_with("thumbv8m.main");
    if (target.starts_with("thumbv7em") || is_mainline && (has(&DSP) || has(&HELIUM)))
        && !has(&["-dsp"])
    {
        println!("cargo::rustc-cfg=cortex_m_dsp");
        if is_mainline && has(&HELIUM) && !has(&["-mve", "-mve.fp"]) {
            println!("cargo::rustc-cfg=cortex_m_helium");
        }
    }
}
