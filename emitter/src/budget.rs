//! Finds the fastest program that fits a budget of RAM.

use arenite_runtime::{Method, OperatorSet};
use serde::{Deserialize, Serialize};

use crate::bands::Choices;
use crate::error::{Error, Result};
use crate::image::Program;
use crate::passes::Optimized;
use crate::{Options, Stream};

/// A budget for a program's arenas, tables and scratch together, on a 32-bit machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ram {
    /// The fastest program that takes no more bytes than this.
    AtMost(u64),
    /// The smallest program.
    Least,
}

/// A budget that a model can meet, and what that costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// The bytes of arenas, tables and scratch on a 32-bit machine.
    pub ram_bytes: u64,
    /// An estimate of a Cortex-M's instructions, where those without bands are 100.
    pub work_percent: u32,
}

const KEY: &str = "arenite.budgets";

impl Budget {
    /// Those that were found when a program was compiled, smallest first. Each is faster than the last.
    pub fn read(program: &arenite_runtime::Program<'_>) -> Vec<Self> {
        let bytes = program.named_data(KEY).ok().flatten().unwrap_or_default();
        serde_json::from_slice(bytes).unwrap_or_default()
    }
}

/// Estimates are rough and bands take tables, so the smallest is sought at these percents of the lowest ceiling.
const PERCENTS: [usize; 5] = [100, 102, 106, 115, 135];
/// The ceilings that are tried between that and no bands at all.
const STEPS: i32 = 6;

/// A program, and what it takes.
struct Found {
    bytes: u64,
    /// The instructions that its bands add.
    overhead: usize,
    program: Program,
}

struct Search<'s, Assemble> {
    methods: &'s [Optimized],
    choices: Vec<Choices>,
    operators: OperatorSet<'s>,
    assemble: Assemble,
}

/// `assemble` plans the methods, and makes a program of them.
pub(crate) fn fit(
    methods: Vec<Optimized>,
    options: &Options,
    assemble: impl Fn(Vec<Optimized>) -> Result<Program>,
) -> Result<Program> {
    let is_fed = matches!(options.stream, Some(Stream::Feed { .. }));
    let limit = match options.ram {
        Some(Ram::AtMost(limit)) => Some(limit),
        None if !is_fed && !options.list_budgets => return assemble(methods),
        None if !is_fed => Some(u64::MAX),
        _ => None,
    };
    let fits = |found: &Found| limit.is_some_and(|limit| found.bytes <= limit);
    let mut search =
        Search { methods: &methods, choices: Vec::new(), operators: options.operators, assemble };
    let (mut found, mut misfit) = (Vec::new(), None);
    if !is_fed {
        match search.measure(methods.clone(), 0) {
            Ok(plain) if fits(&plain) && !options.list_budgets => return Ok(plain.program),
            Ok(plain) => found.push(plain),
            Err(error @ Error::DoesNotFit { .. }) if options.ram.is_some() => misfit = Some(error),
            Err(error) => return Err(error),
        }
    }

    search.choices = methods.iter().map(|method| Choices::of(&method.graph)).collect();
    let floors = search.choices.iter().map(Choices::least).zip(&methods);
    let ((floor, nodes), tightest) =
        floors.max_by_key(|((floor, _), _)| *floor).expect("there is a method");
    let mut tried = Vec::from_iter((!is_fed).then_some(0));
    let mut attempt = |ceiling, found: &mut Vec<Found>| {
        let overhead = search.instructions(ceiling).1;
        if !tried.contains(&overhead) {
            tried.push(overhead);
            match search.under(ceiling, overhead) {
                Err(error @ Error::DoesNotFit { .. }) => misfit = Some(error),
                outcome => found.push(outcome?),
            }
        }
        Ok::<_, Error>(found.iter().find(|it| it.overhead == overhead).map(|it| it.bytes))
    };
    for ceiling in search.ceilings(floor) {
        attempt(ceiling, &mut found)?;
    }
    // Each try lowers the ceiling by what the last one missed by.
    let mut ceiling =
        limit.map_or(0, |limit| usize::try_from(limit).unwrap_or(usize::MAX).min(search.most()));
    while ceiling > floor {
        let miss = attempt(ceiling, &mut found)?
            .map_or(u64::MAX, |bytes| bytes.saturating_sub(limit.unwrap_or(0)));
        if miss == 0 {
            break;
        }
        ceiling -= (miss as usize).clamp(ceiling.div_ceil(64), ceiling.div_ceil(8));
    }

    let found = worth_having(found);
    let budgets = search.budgets(&found);
    let (Some(least), chosen) = (found.first().map(|it| it.bytes), found.iter().rposition(fits))
    else {
        return Err(misfit.expect("the lowest ceiling gives a program or an error"));
    };
    if let (Some(limit), None) = (limit, chosen) {
        let names = tightest.graph.nodes[nodes].iter().map(|node| node.origin.node.to_string());
        return Err(Error::TooLittleRam { limit, least, layers: names.collect() });
    }
    let mut program =
        found.into_iter().nth(chosen.unwrap_or(0)).expect("it was just found").program;
    if budgets.len() > 1 {
        program
            .named_data
            .push((KEY.to_owned(), serde_json::to_vec(&budgets).expect("they are numbers")));
    }
    Ok(program)
}

/// Smallest first, without those that a smaller one is as fast as.
fn worth_having(mut found: Vec<Found>) -> Vec<Found> {
    found.sort_by_key(|it| (it.bytes, it.overhead));
    found.dedup_by(|larger, kept| larger.overhead >= kept.overhead);
    found
}

impl<Assemble: Fn(Vec<Optimized>) -> Result<Program>> Search<'_, Assemble> {
    fn most(&self) -> usize {
        self.choices.iter().map(Choices::most).max().unwrap_or(0)
    }

    fn ceilings(&self, floor: usize) -> impl Iterator<Item = usize> + use<Assemble> {
        let growth =
            (self.most() as f64 / floor.max(1) as f64).max(1.0).powf(1.0 / f64::from(STEPS + 1));
        let steps = (1..=STEPS).map(move |step| (floor as f64 * growth.powi(step)) as usize);
        PERCENTS
            .into_iter()
            .map(move |percent| floor.saturating_mul(percent) / 100)
            .chain(steps)
            .map(move |it| it.max(floor))
    }

    /// See [`Choices::instructions`].
    fn instructions(&self, ceiling: usize) -> (usize, usize) {
        let each = self.choices.iter().map(|choices| choices.instructions(ceiling));
        each.fold((0, 0), |sum, it| (it.0.saturating_add(sum.0), it.1.saturating_add(sum.1)))
    }

    fn budgets(&self, found: &[Found]) -> Vec<Budget> {
        let plain = self.instructions(0).0.max(1) as f64;
        let work_percent =
            |it: &Found| 100 + (100.0 * it.overhead as f64 / plain).ceil().min(1e6) as u32;
        found
            .iter()
            .map(|it| Budget { ram_bytes: it.bytes, work_percent: work_percent(it) })
            .collect()
    }

    fn under(&self, ceiling: usize, overhead: usize) -> Result<Found> {
        let banded = self.methods.iter().zip(&self.choices).map(|(method, choices)| {
            let graph = choices.apply(method.graph.clone(), ceiling)?;
            // The others compute the same, so one of them may stand in where bands gain nothing.
            Ok(Optimized { graph, ..method.clone() })
        });
        self.measure(banded.collect::<Result<_>>()?, overhead)
    }

    /// Methods share their arenas, tables and scratch, as they do in firmware.
    fn measure(&self, methods: Vec<Optimized>, overhead: usize) -> Result<Found> {
        let program = (self.assemble)(methods)?;
        let (written, mut most) = (program.to_bytes_without_weights(), Vec::new());
        for meta in arenite_runtime::Program::parse(&written)?.methods()? {
            let meta = meta?;
            let needs = Method::requirements_on_32_bits(&meta, self.operators)?;
            let parts = [needs.table_bytes as u64, needs.scratch_bytes as u64]
                .into_iter()
                .chain(meta.arenas());
            most.resize(most.len().max(2 + meta.arenas().len()), 0);
            most.iter_mut().zip(parts).for_each(|(most, part)| *most = part.max(*most));
        }
        Ok(Found { bytes: most.into_iter().sum(), overhead, program })
    }
}
