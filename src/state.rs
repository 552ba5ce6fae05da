//! Finds a program's state, and reads and sets it by name.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arenite_runtime::format::TensorMeta;
use arenite_runtime::{
    DType, EValue, LoadError, MethodMeta, Model, ModelError, ProgramFiles, Role,
};

use crate::names::tensor_type;
use crate::operands::operands;
use crate::{Array, ArrayError, Error, Session, Text};

/// A piece of state in one method.
struct Place {
    name: String,
    method: String,
    value: usize,
    dtype: DType,
    type_name: String,
}

impl Session {
    /// A copy of the state of all the methods, by the names of PyTorch's buffers. State that the
    /// program does not name goes by its method and its value, as `forward.%3`.
    pub fn state(&mut self) -> Result<BTreeMap<String, Array>, Error> {
        let mut state = BTreeMap::new();
        self.visit(&places(self.model().files())?, |model, place| {
            let value = model.method().value(place.value).map_err(ModelError::from)?;
            if let EValue::Tensor(tensor) = value {
                state.insert(place.name.clone(), tensor.try_into().map_err(ArrayError::from)?);
            }
            Ok(())
        })?;
        Ok(state)
    }

    /// Overwrites some or all of the [state](Self::state), or none of it if a piece does not fit.
    pub fn set_state(&mut self, state: &BTreeMap<String, Array>) -> Result<(), Error> {
        let (mut places, mut fitting) = (places(self.model().files())?, BTreeMap::new());
        for (name, array) in state {
            let Some(place) = places.iter().find(|place| place.name == *name) else {
                let known: BTreeSet<_> = places.into_iter().map(|place| place.name).collect();
                let known = known.into_iter().collect();
                return Err(Error::NoSuchState { name: name.clone(), known });
            };
            // NumPy has no bfloat16, so float32 stands for it.
            let narrowed = ((array.dtype(), place.dtype) == (DType::F32, DType::BF16))
                .then(|| array.converted(DType::BF16).ok());
            let array = narrowed.flatten().unwrap_or_else(|| array.clone());
            let (expected, given) = (place.type_name.clone(), array.type_name());
            if expected != given {
                return Err(Error::StateType { name: name.clone(), expected, given });
            }
            fitting.insert(name, array);
        }
        places.retain(|place| state.contains_key(&place.name));
        self.visit(&places, |model, place| {
            let written = model.set_state(place.value, fitting[&place.name].tensor());
            Ok(written.map_err(ModelError::from)?)
        })
    }

    /// Selects the method of each place in turn, and then the one that was selected before.
    fn visit(
        &mut self,
        places: &[Place],
        mut work: impl FnMut(&mut Model, &Place) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let model = self.model_mut();
        let selected = model.method().meta().name().to_owned();
        let outcome = places.iter().try_for_each(|place| {
            model.select(&place.method)?;
            work(model, place)
        });
        model.select(&selected)?;
        outcome
    }
}

/// Methods share state that has one name and one type. A namesake of another type is told apart by
/// its method.
fn places(files: &ProgramFiles) -> Result<Vec<Place>, LoadError> {
    let (mut places, mut types) = (Vec::new(), BTreeMap::new());
    for meta in files.program()?.methods()? {
        let (meta, method) = meta.map(|meta| (meta, meta.name().to_owned()))?;
        for tensor in state_of(&meta)? {
            let (value, dtype, type_name) = (tensor.index(), tensor.dtype(), tensor_type(&tensor));
            let name = match tensor.name() {
                Some(name) if *types.entry(name).or_insert(type_name.clone()) == type_name => {
                    name.to_owned()
                }
                Some(name) => format!("{method}.{name}"),
                None => format!("{method}.%{value}"),
            };
            places.push(Place { name, method: method.clone(), value, dtype, type_name });
        }
    }
    Ok(places)
}

/// A foreign program does not mark its state. It is what has a name, or is read before it is
/// written.
fn state_of<'a>(meta: &MethodMeta<'a>) -> Result<Vec<TensorMeta<'a>>, LoadError> {
    let is_foreign = !meta.program().is_made_by_arenite();
    let carried = if is_foreign { read_then_written(meta)? } else { BTreeSet::new() };
    let is_state = |tensor: &TensorMeta<'_>| {
        tensor.allocation().is_some()
            && (tensor.name().is_some() || carried.contains(&tensor.index()))
    };
    Ok(meta.tensors().flatten().filter(is_state).collect())
}

/// The state of a method that starts at zero only because stock ExecuTorch left its initial value
/// out of the file.
pub(crate) fn state_without_initial_value<'a>(
    meta: &MethodMeta<'a>,
) -> Result<Vec<TensorMeta<'a>>, LoadError> {
    let mut state = state_of(meta)?;
    state.retain(|tensor| !tensor.has_data() && tensor.numel() > 0);
    Ok(state)
}

/// What to tell a user who calls these methods, if their state may not be as the model had it.
pub fn state_warnings(methods: &[MethodMeta<'_>]) -> Result<Vec<String>, LoadError> {
    Ok(missing_values(methods)?.into_iter().chain(lost_sharing(methods)).collect())
}

/// Stock's `share_mutable_buffers` gives every method a second arena for the state, and no names
/// unless it is asked to. Nothing else in the file says that the arenas are meant to be one.
fn lost_sharing(methods: &[MethodMeta<'_>]) -> Option<String> {
    let unnamed_arena = |meta: &MethodMeta<'_>| {
        let is_inside = |it: &TensorMeta<'_>| it.allocation().is_some_and(|at| at.arena == 1);
        let mut inside = meta.tensors().flatten().filter(is_inside).peekable();
        let is_unnamed = inside.peek().is_some() && inside.all(|it| it.name().is_none());
        meta.arenas().nth(1).filter(|_| is_unnamed && !meta.program().is_made_by_arenite())
    };
    let mut sizes = HashSet::new();
    methods.iter().filter_map(unnamed_arena).any(|size| !sizes.insert(size)).then(|| {
        "the program's state has no names, so each method keeps its own; if they are meant to \
         share it, run `arenite compile` on this program first"
            .to_owned()
    })
}

fn missing_values(methods: &[MethodMeta<'_>]) -> Result<Option<String>, LoadError> {
    let mut labels = BTreeSet::new();
    for meta in methods {
        for state in state_without_initial_value(meta)? {
            let unnamed = || format!("%{} of {}", state.index(), Text(meta.name()));
            labels.insert(state.name().map_or_else(unnamed, |name| format!("{name:?}")));
        }
    }
    Ok((!labels.is_empty()).then(|| {
        format!(
            "the program lacks the initial value of its state ({}), which therefore starts at \
             zero; to keep that value, compile the model's .pt2 with arenite",
            Vec::from_iter(labels).join(", ")
        )
    }))
}

fn read_then_written(meta: &MethodMeta<'_>) -> Result<BTreeSet<usize>, LoadError> {
    let mut seen: HashSet<_> = meta.inputs().iter().collect();
    let (mut read_first, mut written) = (BTreeSet::new(), BTreeSet::new());
    for instruction in meta.instructions() {
        for operand in operands(meta, instruction?)?.iter().filter(|it| it.role != Role::Meta) {
            for value in operand.values(meta) {
                if operand.is_result() {
                    written.insert(value);
                }
                if seen.insert(value) && !operand.is_result() {
                    read_first.insert(value);
                }
            }
        }
    }
    Ok(&read_first & &written)
}
