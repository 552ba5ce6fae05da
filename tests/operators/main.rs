//! The operators, each called alone in a program of one instruction.

mod fused;
mod golden;
mod invocation;
mod junk;
mod large;
mod leads;
mod samples;
