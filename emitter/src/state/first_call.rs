//! Gives shared state its initial values in the first call, under stock ExecuTorch.
//!
//! Stock copies initial values into the arena whenever it loads a method, which would undo the
//! calls of the methods before it. So a portable program hides them from it. Each method instead
//! starts by looking at a mark beside the state, and sets both unless the mark is there. arenite's
//! runtime does find the initial values, the mark's too, and so never takes that branch.

use std::collections::BTreeMap;
use std::mem;

use arenite_runtime::format::fields::MARK_PREFIX;
use arenite_runtime::{DType, OperatorSet};

use super::SharedState;
use crate::error::Result;
use crate::graph::{Builder, Constant, Graph, ValueId};

/// No memory holds this by chance.
const MARK: i64 = i64::from_le_bytes(*b"arenite\x01");

/// State that the same methods share has one mark.
pub(super) fn add_marks(
    graphs: &mut [(String, Graph)],
    shared: &[SharedState],
    operators: OperatorSet<'_>,
) -> Result<()> {
    // A program that is compiled anew has its marks already.
    if shared.iter().any(|state| state.name.starts_with(MARK_PREFIX)) {
        return Ok(());
    }
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    shared.iter().for_each(|state| groups.entry(&state.methods).or_default().push(&state.name));
    for (nth, (methods, names)) in groups.into_iter().enumerate() {
        for (_, graph) in graphs.iter_mut().filter(|(method, _)| methods.contains(method)) {
            let is_wanted = |name: &str| names.binary_search(&name).is_ok();
            let states = graph.weights.iter().filter(|it| it.next.is_some() && is_wanted(&it.name));
            let states: Vec<_> = states.map(|it| (it.value, it.initial.clone())).collect();
            let mark = format!("{MARK_PREFIX}{nth}");
            *graph = mem::take(graph).surround(
                operators,
                |b| initialise(b, &mark, &states),
                |_, _, value| Ok(value),
            )?;
        }
    }
    Ok(())
}

/// Gives each piece of state with the value that the method is to read for it.
fn initialise(
    b: &mut Builder,
    name: &str,
    states: &[(ValueId, Constant)],
) -> Result<Vec<(ValueId, ValueId)>> {
    let expected = Constant::new(&[], &[MARK])?;
    let mark = b.weight(name, expected.clone());
    b.assign(mark, mark)?;
    let all: Vec<_> =
        [(mark, expected.clone())].into_iter().chain(states.iter().cloned()).collect();
    let expected = b.constant(expected);
    let is_new = b.pointwise_to(DType::Bool, "ne", args![mark, expected])?;
    let initial = |b: &mut Builder| Ok(all.iter().map(|(_, it)| b.constant(it.clone())).collect());
    let kept = |_: &mut Builder| Ok(all.iter().map(|(value, _)| *value).collect());
    let values = b.cond(is_new, initial, kept)?;
    Ok(all.iter().map(|(value, _)| *value).zip(values).collect())
}
