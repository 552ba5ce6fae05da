//! Where the time of a call goes: by operator, and by node of PyTorch's graph.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fmt, io};

use serde::Serialize;
use serde_json::json;

use crate::chrome_trace::{self, Track};
use crate::{Call, Error, Names, Session, Text};

/// The rows of each table that are printed. JSON has them all.
const PRINTED_ROWS: usize = 20;
/// A trace ends after this many instructions, so that a long loop cannot fill the memory.
const MAX_TRACED: usize = 1 << 20;

/// The mean time of each part of a call, longest first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// By operator.
    pub operators: Vec<Cost>,
    /// By node. An instruction that has no node stands alone, under its number.
    pub nodes: Vec<Cost>,
    /// The operator and the node of each instruction.
    #[serde(skip)]
    instructions: Vec<(&'static str, String)>,
    /// When each instruction of the last call ended, not counting the time that timing took.
    #[serde(skip)]
    timeline: Vec<(usize, Duration)>,
}

/// One row of a [`Profile`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The operator or the node.
    pub name: String,
    /// The operators that it ran.
    pub operators: Vec<&'static str>,
    /// Instructions run in a call.
    pub count: f64,
    /// Milliseconds in a call.
    pub ms: f64,
    /// Twice its multiply-adds in a nanosecond, if it is a matrix product, a convolution or attention.
    pub gflops: Option<f64>,
}

/// What one instruction has taken.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    operator: &'static str,
    count: u64,
    time: Duration,
    multiply_adds: u64,
}

impl Tally {
    fn add(&mut self, more: Self) {
        if more.count > 0 {
            self.operator = more.operator;
            self.count += more.count;
            self.time += more.time;
            self.multiply_adds += more.multiply_adds;
        }
    }
}

/// What is seen of one call. It is kept apart from the totals, since the call may fail.
struct Observation {
    tallies: Vec<Tally>,
    timeline: Vec<(usize, Duration)>,
}

impl Session {
    /// Makes a call again and again for about `duration`, and times each instruction. Reading the
    /// clock adds some tens of nanoseconds to each.
    ///
    /// It starts from the initial state, which carries over. When that makes a call fail, as a
    /// full cache does, it is reset.
    pub fn profile(&mut self, call: &Call, duration: Duration) -> Result<Profile, Error> {
        self.model_mut().reset()?;
        self.call(call)?;
        let mut totals = vec![Tally::default(); self.model().method().meta().instructions().len()];
        let mut last = Observation { tallies: totals.clone(), timeline: Vec::new() };
        let (began, mut calls) = (Instant::now(), 0);
        while calls == 0 || began.elapsed() < duration {
            if self.observe(call, &mut last).is_err() {
                self.model_mut().reset()?;
                self.observe(call, &mut last)?;
            }
            totals.iter_mut().zip(&last.tallies).for_each(|(total, &more)| total.add(more));
            calls += 1;
        }

        let names = Names::of(self.model().method().meta());
        let node = |at| names.node(at).map_or_else(|| format!("instruction {at}"), str::to_owned);
        let instructions: Vec<_> =
            totals.iter().enumerate().map(|(at, tally)| (tally.operator, node(at))).collect();
        let operators = costs(totals.iter().map(|tally| (tally.operator, tally)), calls);
        let nodes = costs(instructions.iter().map(|(_, node)| node.as_str()).zip(&totals), calls);
        Ok(Profile { operators, nodes, instructions, timeline: last.timeline })
    }

    fn observe(&mut self, call: &Call, seen: &mut Observation) -> Result<(), Error> {
        seen.tallies.fill(Tally::default());
        seen.timeline.clear();
        self.call_by(call, |session| {
            let (mut started, mut total) = (Instant::now(), Duration::ZERO);
            Ok(session.model_mut().execute_observed(|executed| {
                let (time, instruction) = (started.elapsed(), executed.instruction());
                let (operator, multiply_adds) =
                    (executed.operator(), executed.multiply_adds().unwrap_or(0));
                seen.tallies[instruction].add(Tally { operator, count: 1, time, multiply_adds });
                total += time;
                if seen.timeline.len() < MAX_TRACED {
                    seen.timeline.push((instruction, total));
                }
                started = Instant::now();
            })?)
        })
        .map(drop)
    }
}

/// A row for each name, longest first.
fn costs<'t>(tallies: impl Iterator<Item = (&'t str, &'t Tally)>, calls: u64) -> Vec<Cost> {
    let mut groups = BTreeMap::<_, (Tally, BTreeSet<_>)>::new();
    for (name, tally) in tallies.filter(|(_, tally)| tally.count > 0) {
        let (sum, operators) = groups.entry(name).or_default();
        sum.add(*tally);
        operators.insert(tally.operator);
    }
    let cost = |(name, (sum, operators)): (&str, (Tally, BTreeSet<_>))| {
        let (seconds, work) = (sum.time.as_secs_f64(), sum.multiply_adds as f64);
        Cost {
            name: name.to_owned(),
            operators: operators.into_iter().collect(),
            count: sum.count as f64 / calls as f64,
            ms: seconds * 1e3 / calls as f64,
            gflops: (work > 0.0 && seconds > 0.0).then(|| 2.0 * work / seconds / 1e9),
        }
    };
    let mut costs: Vec<_> = groups.into_iter().map(cost).collect();
    costs.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    costs
}

impl Profile {
    /// Writes the last call in Chrome's trace format, for Perfetto or `chrome://tracing`.
    pub fn write_trace(&self, out: impl io::Write) -> io::Result<()> {
        let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
        let starts = [Duration::ZERO].into_iter().chain(self.timeline.iter().map(|span| span.1));
        let events = self.timeline.iter().zip(starts).map(|(&(instruction, end), start)| {
            let (operator, node) = &self.instructions[instruction];
            let args = json!({ "instruction": instruction, "node": node });
            Track::default().slice(operator, microseconds(start), microseconds(end - start), args)
        });
        chrome_trace::write(events, out)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: f64 = self.operators.iter().map(|cost| cost.ms).sum();
        for (heading, costs) in [("operator", &self.operators), ("node", &self.nodes)] {
            writeln!(f, "\n        ms   share   count  GFLOP/s  {heading}")?;
            for Cost { name, operators, count, ms, gflops } in costs.iter().take(PRINTED_ROWS) {
                let rate = gflops.map(|rate| format!("{rate:.1}")).unwrap_or_default();
                let share = 100.0 * ms / total;
                write!(f, "{ms:10.4} {share:6.1}% {count:7.0} {rate:>8}  {}", Text(name))?;
                match operators[..] == [name] {
                    true => writeln!(f)?,
                    false => writeln!(f, " ({})", operators.join(", "))?,
                }
            }
            if let Some(rest @ [_, ..]) = costs.get(PRINTED_ROWS..) {
                let ms: f64 = rest.iter().map(|cost| cost.ms).sum();
                writeln!(
                    f,
                    "{ms:10.4} {:6.1}% {:16}  {} more",
                    100.0 * ms / total,
                    "",
                    rest.len()
                )?;
            }
        }
        Ok(())
    }
}
