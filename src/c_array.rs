//! Finds a `.tflite` in C source, as `xxd -i` and TensorFlow Lite Micro's scripts write it.

use crate::text::decode;

/// The source of the largest model that a firmware holds is far shorter.
const MAX_SOURCE_BYTES: usize = 512 << 20;

/// Each list of bytes that has the mark of a `.tflite`.
pub(crate) fn models(source: &[u8]) -> Vec<Vec<u8>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Vec::new();
    }
    let (text, mut lists, mut list) = (decode(source), Vec::new(), Vec::new());
    for word in words(&text).chain([";"]) {
        match byte(word) {
            Some(byte) => list.push(byte),
            None if list.get(4..8) == Some(b"TFL3") => lists.push(std::mem::take(&mut list)),
            None => list.clear(),
        }
    }
    lists
}

/// Names, numbers and single signs, without commas, spaces and comments.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = text.trim_start_matches(|sign: char| {
                sign.is_whitespace() || matches!(sign, ',' | '\\')
            });
            let end = match text.as_bytes() {
                [b'/', b'/', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => break,
            };
            text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
        let len =
            text.find(|sign: char| !sign.is_alphanumeric() && sign != '_').unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(len.max(text.chars().next()?.len_utf8()));
        Some(word)
    })
}

fn byte(word: &str) -> Option<u8> {
    let digits = word.trim_end_matches(['u', 'U']);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u8::from_str_radix(&digits[2..], 16).ok(),
        [b'0', _, ..] => u8::from_str_radix(digits, 8).ok(),
        _ => digits.parse().ok(),
    }
}

#[test]
fn a_model_is_found_among_comments_and_other_arrays() {
    let source = "// 1, 2, 3, 4, 0x54, 0x46, 0x4c, 0x33\nint labels[2] = {1, 2};\r\n\
        alignas(16) const unsigned char g_model[9] = {0x1c,0x0, 0, 00, /* TFL3 */ 0x54,\n 0X46, 0x4C, 51, 0xffU,};";
    assert_eq!(models(source.as_bytes()), [b"\x1c\0\0\0TFL3\xff"]);
}
