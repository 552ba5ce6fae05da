//! Text from users' files: how it is decoded, and how it is shown.

use std::borrow::Cow;
use std::fmt::{self, Write};

use encoding_rs::{UTF_8, WINDOWS_1252};

/// Follows a byte-order mark. Without one, what is not UTF-8 is taken to come from Windows.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let guess = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    guess.decode(bytes).0
}

/// Text from a user's file. It prints with its control characters escaped, so it stays text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Text<'a>(pub(crate) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter.is_control() {
            true => write!(f, "{}", letter.escape_default()),
            false => f.write_char(letter),
        })
    }
}
