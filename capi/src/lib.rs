//! arenite's runtime for C. `include/arenite.h` is generated from this crate by cbindgen, so the
//! names and the comments here are those that C programmers see.

#![allow(clippy::result_large_err, reason = "there is no allocator to box an error with")]
#![cfg_attr(target_os = "none", no_std)]
#![allow(unsafe_code, reason = "FFI")]
#![allow(non_camel_case_types, reason = "they are C's names")]
#![allow(clippy::missing_safety_doc, reason = "the header states one contract for all pointers")]

mod config;
mod model;
mod state;
mod status;
mod tensor;

pub use config::*;
pub use model::*;
pub use state::*;
pub use status::*;
pub use tensor::*;

/// cbindgen:ignore
#[allow(non_upper_case_globals, reason = "they are C's names")]
mod operators {
    use arenite_runtime::Operator;
    use arenite_runtime::firmware::operator;

    /// Defines a symbol that embedded programs name, if the library has the kernels of a dtype. Only the
    /// assembler can make that depend on a constant, and a host has them all.
    macro_rules! mark_if_linked {
        ($dtype:ident, $symbol:ident) => {
            #[cfg(not(target_os = "none"))]
            #[unsafe(no_mangle)]
            static $symbol: u8 = 0;
            #[cfg(target_os = "none")]
            core::arch::global_asm!(
                ".if {}",
                concat!(".pushsection .rodata.", stringify!($symbol), ", \"a\""),
                concat!(".globl ", stringify!($symbol)),
                concat!(stringify!($symbol), ": .byte 0"),
                ".popsection",
                ".endif",
                const arenite_runtime::DType::$dtype.is_linked() as u8,
            );
        };
    }

    include!(concat!(env!("OUT_DIR"), "/operators.rs"));
}

/// Does `work`, and keeps a panic from unwinding into C.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    #[cfg(target_os = "none")]
    return work();
    #[cfg(not(target_os = "none"))]
    return std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or(Err(Failure::Plain(arenite_status::ARENITE_ERROR_INTERNAL)));
}

/// Nothing unwinds without an operating system, so there is no way back to the caller.
/// cbindgen:ignore
#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        let outcome = guarded::<()>(|| panic!("a bug"));
        assert_eq!(outcome.err().unwrap().status(), arenite_status::ARENITE_ERROR_INTERNAL);
    }
}
