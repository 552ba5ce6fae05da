//! The memories that a program is planned into, and the user's rules for what goes where.

use serde::Deserialize;

use crate::error::{Result, invalid};

/// One memory. It becomes one of each method's arenas.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bank {
    /// What rules and reports call it.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its tensors start at multiples of this power of two, unless one lies inside another.
    #[serde(default = "one")]
    pub align: u64,
    /// Tensors, by PyTorch's names, that must be here.
    #[serde(default)]
    pub pin: Vec<String>,
    /// Tensors that must not be here.
    #[serde(default)]
    pub bar: Vec<String>,
    /// Whether it holds all the state and nothing else, at the same offsets in every method. The
    /// other banks then keep nothing between calls, so that methods and models can share them.
    #[serde(default)]
    pub state: bool,
}

fn one() -> u64 {
    1
}

impl Bank {
    /// A memory of this size, with no rules.
    pub fn new(name: &str, bytes: u64) -> Self {
        Self {
            name: name.to_owned(),
            bytes,
            align: 1,
            pin: Vec::new(),
            bar: Vec::new(),
            state: false,
        }
    }
}

/// The banks to plan into: those given, or else as much memory as it takes.
pub(crate) fn complete(given: &[Bank], state_is_apart: bool) -> Result<Vec<Bank>> {
    let mut banks = given.to_vec();
    if banks.iter().all(|bank| bank.state) {
        banks.insert(0, Bank::new("main", u64::MAX));
    }
    match banks.iter().filter(|bank| bank.state).count() {
        0 if state_is_apart && given.is_empty() => {
            banks.push(Bank { state: true, ..Bank::new("state", u64::MAX) })
        }
        0 if state_is_apart => {
            return Err(invalid!(
                "the state must outlast the calls of other methods, so give it a bank of its own"
            ));
        }
        0 | 1 => {}
        _ => return Err(invalid!("several banks are for the state; choose one")),
    }
    for (position, bank) in banks.iter().enumerate() {
        if banks[..position].iter().any(|earlier| earlier.name == bank.name) {
            return Err(invalid!("two banks are named {:?}; give each its own name", bank.name));
        } else if !bank.align.is_power_of_two() {
            return Err(invalid!("the alignment of bank {:?} must be a power of two", bank.name));
        } else if bank.state && !(bank.pin.is_empty() && bank.bar.is_empty()) {
            return Err(invalid!(
                "bank {:?} holds the state and nothing else; drop its pins and bars",
                bank.name
            ));
        }
    }
    Ok(banks)
}
