//! State that several methods have in common, and its layout in a bank of its own.

mod first_call;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use arenite_runtime::format::fields::MARK_PREFIX;

use crate::error::{Result, invalid};
use crate::graph::{Constant, Graph};
use crate::passes::quantize_boundaries;
use crate::{Bank, Error, Options, Target};

/// What buffers of one name in several methods are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateSharing {
    /// One buffer. It is an error if other weights of one name differ, as those of two models do.
    #[default]
    IfOneModel,
    /// One buffer.
    Shared,
    /// A buffer for each method, named `method.buffer`.
    Separate,
}

/// State that several methods have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedState {
    /// The name of the buffer.
    pub name: String,
    /// The methods that read or write it.
    pub methods: Vec<String>,
}

impl fmt::Display for SharedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state {:?} is shared by the methods {:?}", self.name, self.methods)
    }
}

const CHOOSE: &str = "`--state shared` or `--state separate`";

/// The state of all of a program's methods, by name.
pub(crate) struct States {
    initial: BTreeMap<String, Constant>,
    shared: Vec<SharedState>,
}

impl States {
    /// Settles which buffers are state, who shares them, and in which type they are kept.
    pub(crate) fn of(graphs: &mut [(String, Graph)], options: &Options) -> Result<Self> {
        if options.state == StateSharing::Separate && graphs.len() > 1 {
            for (method, graph) in &mut *graphs {
                graph.weights.iter_mut().for_each(|it| it.name = format!("{method}.{}", it.name));
            }
        }
        let states = Self::gather(graphs)?;
        if options.state == StateSharing::IfOneModel {
            states.refuse_several_models(graphs)?;
        }
        quantize_boundaries(graphs, options)?;
        if options.target == Target::Portable {
            first_call::add_marks(graphs, &states.shared, options.operators)?;
        }
        Self::gather(graphs)
    }

    /// Also makes a buffer that one method writes state in those that only read it.
    fn gather(graphs: &mut [(String, Graph)]) -> Result<Self> {
        let written = graphs
            .iter()
            .flat_map(|(_, graph)| &graph.weights)
            .filter(|weight| weight.next.is_some());
        let initial: BTreeMap<_, _> =
            written.map(|weight| (weight.name.clone(), weight.initial.clone())).collect();
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (method, graph) in graphs {
            let (uses, mut names) = (graph.use_counts(), HashSet::new());
            for weight in &mut graph.weights {
                let is_used = weight.next.is_some() || uses[weight.value.index()] > 0;
                let Some(shared) = initial.get(&weight.name).filter(|_| is_used) else { continue };
                if !names.insert(weight.name.as_str()) {
                    return Err(invalid!(
                        "two weights of method {method:?} are named {:?}, but state goes by its \
                         name; rename one",
                        weight.name
                    ));
                } else if !are_equal(shared, &weight.initial) {
                    return Err(invalid!(
                        "the state {:?} has another type or initial value in method {method:?}; export \
                         every method from the module as it is before any call, or if each is to have \
                         its own, give `--state separate`",
                        weight.name
                    ));
                }
                weight.next.get_or_insert(weight.value);
                graph.values[weight.value].constant = None;
                users.entry(weight.name.clone()).or_default().push(method.clone());
            }
        }
        users.retain(|_, methods| methods.len() > 1);
        let shared =
            users.into_iter().map(|(name, methods)| SharedState { name, methods }).collect();
        Ok(Self { initial, shared })
    }

    fn refuse_several_models(&self, graphs: &[(String, Graph)]) -> Result<()> {
        let mut earlier = BTreeMap::<&str, Vec<(&String, &Constant)>>::new();
        let sharing = |(method, _): &&(String, Graph)| {
            self.shared.iter().any(|state| state.methods.contains(method))
        };
        for (method, graph) in graphs.iter().filter(sharing) {
            // An export numbers the constants that have no name in the module.
            for weight in graph.weights.iter().filter(|it| !it.name.contains("lifted_tensor_")) {
                let namesakes = earlier.entry(&weight.name).or_default();
                for (other, _) in namesakes.iter().filter(|it| !are_equal(it.1, &weight.initial)) {
                    let has_both = |it: &&SharedState| {
                        [other, &method].map(|m| it.methods.contains(m)) == [true; 2]
                    };
                    if let Some(state) = self.shared.iter().find(has_both) {
                        return Err(invalid!(
                            "the methods {other:?} and {method:?} both have the state {:?}, but their \
                             weights {:?} differ, as those of two models would; choose {CHOOSE}",
                            state.name,
                            weight.name
                        ));
                    }
                }
                namesakes.push((method, &weight.initial));
            }
        }
        Ok(())
    }

    /// With the state that a stream has added to a graph since.
    pub(crate) fn including(&self, graph: &Graph) -> Self {
        let mut initial = self.initial.clone();
        for weight in graph.weights.iter().filter(|weight| weight.next.is_some()) {
            initial.entry(weight.name.clone()).or_insert_with(|| weight.initial.clone());
        }
        Self { initial, shared: self.shared.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.initial.is_empty()
    }

    pub(crate) fn is_shared(&self, name: &str) -> bool {
        self.shared.binary_search_by(|state| state.name.as_str().cmp(name)).is_ok()
    }

    /// Those of the model's own buffers that are shared.
    pub(crate) fn into_shared(mut self) -> Vec<SharedState> {
        self.shared.retain(|state| !state.name.starts_with(MARK_PREFIX));
        self.shared
    }

    /// Lays all the state out in a bank, widest elements first so that little is padding.
    pub(crate) fn lay_out(&self, bank: &Bank) -> Result<StateLayout> {
        let mut states: Vec<_> =
            self.initial.iter().map(|(name, initial)| (name, initial.tensor_type())).collect();
        states.sort_by_key(|(_, ty)| Reverse(ty.dtype.size()));
        let mut layout = StateLayout::default();
        for (name, ty) in &states {
            let offset =
                layout.bytes.checked_next_multiple_of(bank.align.max(ty.dtype.size() as u64));
            layout.offsets.insert(name.to_string(), offset.unwrap_or(u64::MAX));
            layout.bytes = offset.unwrap_or(u64::MAX).saturating_add(ty.bytes() as u64);
        }
        match layout.bytes.saturating_sub(bank.bytes) {
            0 => Ok(layout),
            shortfall => {
                let live = states
                    .into_iter()
                    .map(|(name, ty)| (name.clone(), ty.bytes() as u64))
                    .collect();
                Err(Error::DoesNotFit {
                    bank: bank.name.clone(),
                    shortfall,
                    peak: "between calls".to_owned(),
                    live,
                })
            }
        }
    }
}

fn are_equal(a: &Constant, b: &Constant) -> bool {
    a.tensor_type() == b.tensor_type() && (a.is_same_view(b) || a.bytes() == b.bytes())
}

#[derive(Default)]
pub(crate) struct StateLayout {
    pub(crate) offsets: BTreeMap<String, u64>,
    pub(crate) bytes: u64,
}
