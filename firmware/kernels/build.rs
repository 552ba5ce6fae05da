fn main() {
    // The boards are those of the examples.
    let has_helium = std::env::var("TARGET").is_ok_and(|target| target.starts_with("thumbv8m"));
    let board = if has_helium { "cortex-m55" } else { "cortex-m4" };
    println!("cargo::rustc-link-search={}/../{board}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rustc-check-cfg=cfg(cortex_m_dsp, cortex_m_helium)");
    println!("cargo::rustc-cfg=cortex_m_dsp");
    if has_helium {
        println!("cargo::rustc-cfg=cortex_m_helium");
    }
}
