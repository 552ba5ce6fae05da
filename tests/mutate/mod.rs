//! Damages a file in a way that suits its kind, so that most mutants get past the checksums and
//! the parser, and into the code behind them. The tests and the fuzzers share it.

#![allow(dead_code, unreachable_pub, reason = "each user needs a different part")]

pub mod archive;
mod flatbuffer;
mod json;

use arenite::FileKind;

use crate::common::random::Random;

/// Numbers at which sizes, indices and products go wrong.
const EDGES: [i64; 20] = [
    0,
    0,
    1,
    1,
    -1,
    -1,
    2,
    3,
    -2,
    13,
    64,
    255,
    4096,
    65_536,
    1 << 24,
    i32::MAX as i64,
    i32::MIN as i64,
    1 << 32,
    i64::MAX,
    i64::MIN,
];

pub struct Mutator {
    pub random: Random,
    /// Changes bytes with no regard to what they mean.
    pub blind: fn(&mut Vec<u8>, &mut Random),
}

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self { random: Random(seed), blind: change_bytes }
    }

    pub fn mutant(&mut self, file: &[u8]) -> Vec<u8> {
        let mut bytes = file.to_vec();
        match self.random.below(20) {
            0 => bytes.truncate(self.random.below(file.len().max(1))),
            1 => (self.blind)(&mut bytes, &mut self.random),
            roll => (0..=roll / 9).for_each(|_| self.change(&mut bytes)),
        }
        bytes
    }

    fn change(&mut self, bytes: &mut Vec<u8>) {
        match FileKind::of(bytes) {
            FileKind::Program | FileKind::Weights | FileKind::TfLite => {
                flatbuffer::change(bytes, self)
            }
            FileKind::Export | FileKind::Arrays | FileKind::Checkpoint
                if bytes.starts_with(b"PK") =>
            {
                archive::change(bytes, self);
            }
            _ if bytes.starts_with(b"{") && self.random.below(8) > 0 => {
                json::change(bytes, &mut self.random);
            }
            _ if self.random.below(2) == 0 && change_digits(bytes, &mut self.random).is_some() => {}
            _ => (self.blind)(bytes, &mut self.random),
        }
    }
}

fn pick<T: Copy>(random: &mut Random, options: &[T]) -> Option<T> {
    options.get(random.below(options.len().max(1))).copied()
}

/// A number near `old`, a small one, or an edge.
fn another_number(old: i64, random: &mut Random) -> i64 {
    match random.below(6) {
        0 => old.wrapping_add(1),
        1 => old.wrapping_sub(1),
        2 => old.wrapping_mul(2),
        3 => random.below(2 * old.clamp(4, 1000) as usize) as i64,
        _ => EDGES[random.below(EDGES.len())],
    }
}

/// Changes a number that is written out as text.
fn change_digits(text: &mut Vec<u8>, random: &mut Random) -> Option<()> {
    let from = random.below(text.len().max(1));
    let start = (from..text.len()).chain(0..from).find(|&at| text[at].is_ascii_digit())?;
    let end = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let old = str::from_utf8(&text[start..end]).ok()?.parse().unwrap_or(0);
    text.splice(start..end, another_number(old, random).to_string().bytes());
    Some(())
}

fn change_bytes(bytes: &mut Vec<u8>, random: &mut Random) {
    if bytes.is_empty() {
        return;
    }
    let (at, from) = (random.below(bytes.len()), random.below(bytes.len()));
    let len = (1 + random.below(16)).min(bytes.len() - at.max(from));
    match random.below(7) {
        0 | 1 => bytes[at] ^= 1 << random.below(8),
        2 => bytes[at] = random.below(256) as u8,
        3 => bytes[at..at + len].fill([0, 0xFF][random.below(2)]),
        4 => bytes.copy_within(from..from + len, at),
        5 => drop(bytes.drain(at..at + len)),
        _ => drop(bytes.splice(at..at, bytes[from..from + len].to_vec())),
    }
}
