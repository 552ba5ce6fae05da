//! The timeline of a program's memory in Chrome's trace format, for Perfetto or `chrome://tracing`.

use std::collections::BTreeMap;
use std::{io, iter};

use serde_json::{Value, json};

use super::{MethodSummary, Occupant, Summary};
use crate::chrome_trace::{self, Track};

impl Summary {
    /// Writes a trace with a process for each method, in which a step lasts a microsecond. It has
    /// a slice for each instruction and for each tensor's life.
    pub fn write_trace(&self, out: impl io::Write) -> io::Result<()> {
        let events = self.methods.iter().enumerate().flat_map(|(process, method)| {
            instructions(process, method).chain(tensors(process, method))
        });
        chrome_trace::write(events, out)
    }
}

fn instructions(process: usize, method: &MethodSummary) -> impl Iterator<Item = Value> {
    let track = Track { process, thread: 0 };
    let slices = (1_usize..).zip(&method.instructions).map(move |(step, instruction)| {
        let args = json!({ "text": instruction.text, "node": instruction.node });
        track.slice(&instruction.operator, step, 1, args)
    });
    [track.process_name(&method.name), track.thread_name("instructions")].into_iter().chain(slices)
}

/// A track for each offset at which a tensor starts, in the order of the addresses.
fn tensors(process: usize, method: &MethodSummary) -> impl Iterator<Item = Value> {
    let mut by_address = BTreeMap::<_, Vec<&Occupant>>::new();
    for (index, arena) in method.arena_summaries.iter().enumerate() {
        for tensor in &arena.occupants {
            by_address.entry((index, tensor.offset)).or_default().push(tensor);
        }
    }
    (1..).zip(by_address).flat_map(move |(thread, ((arena, offset), tensors))| {
        let track = Track { process, thread };
        let slices = tensors.into_iter().map(move |tensor| {
            track.slice(&tensor.label(), tensor.steps.start, tensor.steps.len(), json!(tensor))
        });
        iter::once(track.thread_name(&format!("arena {arena} at {offset}"))).chain(slices)
    })
}
