//! Parsers for the numbers that flags take.

use arenite_runtime::Method;

/// Parses a tolerance or a time.
pub(super) fn non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=1e9).contains(number));
    number.ok_or("expected a number from 0 to 1e9")
}

/// Parses a number of bytes. As in a linker script, K, M and G are powers of 1024.
pub(super) fn size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a size, such as 65536, 64K or 0x10000";
    let text = text.trim().to_lowercase().replace('_', "");
    if let Some(hex) = text.strip_prefix("0x") {
        return u64::from_str_radix(hex, 16).map_err(|_| EXPECTED);
    }
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return Err(EXPECTED),
    };
    digits.parse::<u64>().ok().and_then(|count| count.checked_mul(1 << shift)).ok_or(EXPECTED)
}

pub(super) fn threads(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| (1..=Method::MAX_THREADS).contains(number));
    number.ok_or_else(|| format!("expected a whole number from 1 to {}", Method::MAX_THREADS))
}
