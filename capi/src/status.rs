//! Error codes, and the messages behind them.

use core::ffi::c_char;
use core::fmt::{self, Write};

use arenite_runtime::firmware::UpdateError;
use arenite_runtime::{LoadError, RunError};
use arenite_status::*;

/// How a function ended. Every error is negative, and later versions may have more of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[allow(missing_docs, reason = "`arenite_status_message` says it")]
pub enum arenite_status {
    ARENITE_OK = 0,
    ARENITE_PAUSED = 1,
    ARENITE_ERROR_ARGUMENT = -1,
    ARENITE_ERROR_NOT_LOADED = -2,
    ARENITE_ERROR_PROGRAM = -3,
    ARENITE_ERROR_METHOD = -4,
    ARENITE_ERROR_OPERATOR = -5,
    ARENITE_ERROR_MEMORY = -6,
    ARENITE_ERROR_ALIGNMENT = -7,
    ARENITE_ERROR_INTERFACE = -8,
    ARENITE_ERROR_ORDER = -9,
    ARENITE_ERROR_KERNEL = -10,
    ARENITE_ERROR_INTERNAL = -11,
    ARENITE_ERROR_THREADS = -12,
}

/// One for each status from the lowest up, after one for any other number. An array has a section of its own,
/// where literals would share theirs with every message that the linker could otherwise drop.
macro_rules! messages {
    ($($status:ident => $line:literal,)*) => {
        const TEXT: &[u8] = concat!("that is not a status of arenite's\0", $($line, "\0"),*).as_bytes();
        static MESSAGES: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();
        const LOWEST: i32 = {
            let (all, mut nth) = ([$($status as i32),*], 1);
            while nth < all.len() {
                assert!(all[nth] == all[nth - 1] + 1);
                nth += 1;
            }
            all[0]
        };
    };
}

messages! {
    ARENITE_ERROR_THREADS => "so many threads cannot be started; ask for fewer",
    ARENITE_ERROR_INTERNAL => "arenite has a bug; please report it, and load the model anew",
    ARENITE_ERROR_KERNEL => "an instruction failed on these inputs",
    ARENITE_ERROR_ORDER => "out of order: write each input, execute, then read the outputs",
    ARENITE_ERROR_INTERFACE => "an input, an output or state is not as the method has it",
    ARENITE_ERROR_ALIGNMENT => "the program or a buffer is not at a multiple of 16 bytes",
    ARENITE_ERROR_MEMORY => "a buffer is too small for the program",
    ARENITE_ERROR_OPERATOR => "the program needs an operator or a dtype that is not linked",
    ARENITE_ERROR_METHOD => "the program has no method of that name",
    ARENITE_ERROR_PROGRAM => "the program is damaged, or is not one that arenite can run",
    ARENITE_ERROR_NOT_LOADED => "the model is not loaded; call arenite_load first",
    ARENITE_ERROR_ARGUMENT => "a pointer is null, or two buffers overlap",
    ARENITE_OK => "no error",
    ARENITE_PAUSED => "the call has used up its steps; call again to resume it",
}

/// With its zero.
fn message(status: i32) -> &'static [u8] {
    let nth = status.wrapping_sub(LOWEST - 1) as usize;
    let mut lines = MESSAGES.split_inclusive(|&byte| byte == 0);
    lines.clone().nth(nth).or_else(|| lines.next()).unwrap_or(&MESSAGES)
}

/// A short message for a status. It is never null, and lasts for good.
#[unsafe(no_mangle)]
pub extern "C" fn arenite_status_message(status: i32) -> *const c_char {
    message(status).as_ptr().cast()
}

/// An error with all that is known about it.
pub(crate) enum Failure {
    Plain(arenite_status),
    Load(UpdateError<'static>),
    Run(RunError),
}

impl Failure {
    pub(crate) const NONE: Self = Self::Plain(ARENITE_OK);
    pub(crate) const ARGUMENT: Self = Self::Plain(ARENITE_ERROR_ARGUMENT);
    pub(crate) const NOT_LOADED: Self = Self::Plain(ARENITE_ERROR_NOT_LOADED);

    pub(crate) fn status(&self) -> arenite_status {
        match self {
            Self::Plain(status) => *status,
            Self::Load(error) => match error.cause() {
                LoadError::NoSuchMethod => ARENITE_ERROR_METHOD,
                LoadError::MissingOperator { .. } | LoadError::UnlinkedDType(_) => {
                    ARENITE_ERROR_OPERATOR
                }
                LoadError::TooFewArenas { .. }
                | LoadError::ArenaTooSmall { .. }
                | LoadError::TablesTooSmall { .. }
                | LoadError::ScratchTooSmall { .. } => ARENITE_ERROR_MEMORY,
                LoadError::Misaligned(_) => ARENITE_ERROR_ALIGNMENT,
                LoadError::OtherInterface => ARENITE_ERROR_INTERFACE,
                _ => ARENITE_ERROR_PROGRAM,
            },
            Self::Run(RunError::Instruction { .. } | RunError::Value { .. }) => {
                ARENITE_ERROR_KERNEL
            }
            Self::Run(
                RunError::InputNotSet { .. }
                | RunError::NoOutputsYet
                | RunError::CallUnderWay
                | RunError::SpoiledState,
            ) => ARENITE_ERROR_ORDER,
            Self::Run(_) => ARENITE_ERROR_INTERFACE,
        }
    }

    /// Writes the message as `snprintf` would, and gives its whole length.
    ///
    /// # Safety
    ///
    /// `buffer` is null, or has `capacity` bytes.
    pub(crate) unsafe fn describe(&self, buffer: *mut c_char, capacity: usize) -> usize {
        let capacity = if buffer.is_null() { 0 } else { capacity };
        let mut text = Text { buffer, capacity, len: 0 };
        // Writing to a `Text` never fails.
        let _ = match self {
            Self::Plain(status) => {
                let message = str::from_utf8(message(*status as i32)).unwrap_or_default();
                text.write_str(message.trim_end_matches('\0'))
            }
            Self::Load(error) => write!(text, "{error}"),
            Self::Run(error) => write!(text, "{error}"),
        };
        text.len
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::Load(error.into())
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        Self::Run(error)
    }
}

/// A C string in `capacity` bytes, which keeps what fits and counts the rest.
struct Text {
    buffer: *mut c_char,
    capacity: usize,
    len: usize,
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Some(room) = self.capacity.checked_sub(self.len + 1) {
            let kept = text.len().min(room);
            // SAFETY: `len + kept` is below the capacity, which `describe`'s caller vouches for.
            unsafe {
                self.buffer.add(self.len).copy_from_nonoverlapping(text.as_ptr().cast(), kept);
                self.buffer.add(self.len + kept).write(0);
            }
        }
        self.len += text.len();
        Ok(())
    }
}
