//! The flags that describe a chip's memories.

use std::path::{Path, PathBuf};

use arenite_emitter::Bank;
use arenite_runtime::Bytes;

use super::numbers::size;
use super::{Failure, Result};
use crate::Error;

#[derive(clap::Args)]
pub(super) struct BankArgs {
    /// A memory, such as sram=64K or dtcm=0x4000:16; repeat it, best first
    #[arg(long, value_name = "NAME=SIZE[:ALIGN]", value_parser = bank)]
    bank: Vec<Bank>,
    /// Banks from a file: {"banks": [{"name": "sram", "bytes": 65536}]}
    #[arg(long, value_name = "FILE.json", conflicts_with = "bank")]
    banks: Option<PathBuf>,
    /// Put the tensor with this name in this bank; may be repeated
    #[arg(long, value_name = "TENSOR=BANK", value_parser = rule)]
    pin: Vec<(String, String)>,
    /// Keep the tensor with this name out of this bank; may be repeated
    #[arg(long, value_name = "TENSOR=BANK", value_parser = rule)]
    bar: Vec<(String, String)>,
    /// Keep all the state, and nothing else, in this bank, which need not be declared
    #[arg(long, value_name = "BANK")]
    state_bank: Option<String>,
}

impl BankArgs {
    pub(super) fn banks(&self) -> Result<Vec<Bank>> {
        let mut banks = match &self.banks {
            Some(path) => Error::in_file(path, || crate::parse_banks(&Bytes::open(path)?))?,
            None => self.bank.clone(),
        };
        for (tensor, bank) in &self.pin {
            named(&mut banks, bank)?.pin.push(tensor.clone());
        }
        for (tensor, bank) in &self.bar {
            named(&mut banks, bank)?.bar.push(tensor.clone());
        }
        if let Some(name) = &self.state_bank {
            if banks.iter().all(|bank| bank.name != *name) {
                banks.push(Bank::new(name, u64::MAX));
            }
            named(&mut banks, name)?.state = true;
        }
        Ok(banks)
    }

    /// The file that it reads, if any.
    pub(super) fn path(&self) -> Option<&Path> {
        self.banks.as_deref()
    }

    /// Each flag, and whether it was given.
    pub(super) fn flags(&self) -> [(&'static str, bool); 5] {
        [
            ("--bank", !self.bank.is_empty()),
            ("--banks", self.banks.is_some()),
            ("--pin", !self.pin.is_empty()),
            ("--bar", !self.bar.is_empty()),
            ("--state-bank", self.state_bank.is_some()),
        ]
    }
}

fn named<'b>(banks: &'b mut [Bank], name: &str) -> Result<&'b mut Bank> {
    let found = banks.iter_mut().find(|bank| bank.name == name);
    found
        .ok_or_else(|| Failure::Usage(format!("no bank is named {name:?}; declare it with --bank")))
}

fn bank(text: &str) -> std::result::Result<Bank, &'static str> {
    let parsed =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).and_then(|(name, rest)| {
            let (bytes, align) = rest.split_once(':').unwrap_or((rest, "1"));
            let mut bank = Bank::new(name, size(bytes).ok()?);
            bank.align = size(align).ok()?;
            Some(bank)
        });
    parsed.ok_or("expected a name and a size, such as sram=65536, sram=64K or sram=0x10000:16")
}

fn rule(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (tensor, bank) =
        text.rsplit_once('=').ok_or("expected a tensor and a bank, such as relu=sram")?;
    Ok((tensor.to_owned(), bank.to_owned()))
}
