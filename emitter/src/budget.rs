//! Finds the fastest program that fits a budget of RAM.

use arenite_runtime::{Method, OperatorSet};

use crate::bands::Choices;
use crate::error::{Error, Result};
use crate::image::Program;
use crate::passes::Optimized;

/// A budget for a program's arenas, tables and scratch together, on a 32-bit machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ram {
    /// The fastest program that takes no more bytes than this.
    AtMost(u64),
    /// The smallest program.
    Least,
}

/// Estimates are rough and bands take tables, so the smallest is sought at these percents of the lowest ceiling.
const PERCENTS: [usize; 5] = [100, 102, 106, 115, 135];

/// `assemble` plans the methods, and makes a program of them.
pub(crate) fn fit(
    ram: Ram,
    methods: &[Optimized],
    operators: OperatorSet<'_>,
    assemble: impl Fn(Vec<Optimized>) -> Result<Program>,
) -> Result<Program> {
    let measured = |methods| assemble(methods).and_then(|it| Ok((bytes(&it, operators)?, it)));
    let limit = if let Ram::AtMost(limit) = ram { limit } else { 0 };
    let mut best = match measured(methods.to_vec()) {
        Ok((bytes, plain)) if bytes <= limit => return Ok(plain),
        outcome @ (Ok(_) | Err(Error::DoesNotFit { .. })) => outcome,
        Err(error) => return Err(error),
    };

    let choices: Vec<_> = methods.iter().map(|method| Choices::of(&method.graph)).collect();
    let floors = choices.iter().map(Choices::least).zip(methods);
    let Some(((floor, nodes), tightest)) = floors.max_by_key(|((floor, _), _)| *floor) else {
        return Ok(best?.1);
    };
    let under = |ceiling| {
        let banded = methods.iter().zip(&choices).map(|(method, choices)| {
            Ok(Optimized { graph: choices.apply(method.graph.clone(), ceiling)?, ..method.clone() })
        });
        match measured(banded.collect::<Result<_>>()?) {
            Err(Error::DoesNotFit { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    };

    // Each try lowers the ceiling by what the last one missed by.
    let mut ceiling = usize::try_from(limit).unwrap_or(usize::MAX);
    while ceiling > floor {
        match under(ceiling)? {
            Some((bytes, program)) if bytes <= limit => return Ok(program),
            Some((bytes, _)) => {
                ceiling -=
                    ((bytes - limit) as usize).clamp(ceiling.div_ceil(64), ceiling.div_ceil(8))
            }
            None => ceiling -= ceiling.div_ceil(8),
        }
    }
    for percent in PERCENTS {
        if let Some(found) = under(floor.saturating_mul(percent) / 100)?
            && best.as_ref().ok().is_none_or(|(bytes, _)| found.0 < *bytes)
        {
            best = Ok(found);
        }
    }
    match best? {
        (least, _) if ram != Ram::Least && least > limit => {
            let names = tightest.graph.nodes[nodes].iter().map(|node| node.origin.node.to_string());
            Err(Error::TooLittleRam { limit, least, layers: names.collect() })
        }
        (_, program) => Ok(program),
    }
}

/// Methods share their arenas, tables and scratch, as they do in firmware.
fn bytes(program: &Program, operators: OperatorSet<'_>) -> Result<u64> {
    let (written, mut most) = (program.to_bytes_without_weights(), Vec::new());
    for meta in arenite_runtime::Program::parse(&written)?.methods()? {
        let meta = meta?;
        let needs = Method::requirements_on_32_bits(&meta, operators)?;
        let parts =
            [needs.table_bytes as u64, needs.scratch_bytes as u64].into_iter().chain(meta.arenas());
        most.resize(most.len().max(2 + meta.arenas().len()), 0);
        most.iter_mut().zip(parts).for_each(|(most, part)| *most = part.max(*most));
    }
    Ok(most.into_iter().sum())
}
