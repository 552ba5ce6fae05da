//! Graphs from the builder, compiled and run: their answers, and the plans behind them.

#[path = "../common/mod.rs"]
mod common;

mod banks;
mod building;
mod conds;
mod endurance;
mod erasure;
mod failures;
mod folding;
mod lifting;
mod loops;
mod methods;
mod mutants;
mod networks;
mod order;
mod overlap;
mod plans;
mod random;
mod reports;
mod runtime;
mod state;
mod sums;
mod targets;
mod verify;
