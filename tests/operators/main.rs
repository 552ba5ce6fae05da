//! The operators, each called alone in a program of one instruction.

mod fused;
mod invocation;
mod junk;
mod large;
mod leads;
mod samples;
