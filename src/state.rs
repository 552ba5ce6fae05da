//! Finds a program's state, and reads and sets it by name.

use std::collections::{BTreeMap, BTreeSet};

use arenite_emitter::Quantization;
use arenite_runtime::format::fields::MARK_PREFIX;
use arenite_runtime::usage::state_of;
use arenite_runtime::{DType, EValue, LoadError, Model, ModelError, ProgramFiles, Scalar};

use crate::names::tensor_type;
use crate::{Array, ArrayError, Error, Names, Session};

/// A piece of state in one method.
struct Place {
    name: String,
    method: String,
    value: usize,
    dtype: DType,
    type_name: String,
    /// How it is kept, if the model has floats and the program integers.
    quantization: Option<Quantization>,
}

impl Place {
    /// The state as the model has it.
    fn read(&self, stored: Array) -> Result<Array, ArrayError> {
        let Some(Quantization { scale, zero_point, .. }) = self.quantization else {
            return Ok(stored);
        };
        let value = |level: Scalar| (level.to_i64() - i64::from(zero_point)) as f32 * scale as f32;
        Array::new(stored.shape(), &stored.scalars().map(value).collect::<Vec<_>>())
    }

    /// An array of the model's type as the program keeps it.
    fn stored(&self, array: Array) -> Result<Array, ArrayError> {
        let Some(kept @ Quantization { scale, zero_point, .. }) = self.quantization else {
            return Ok(array);
        };
        let steps =
            |value: Scalar| (value.to_f64() as f32 * scale.recip() as f32).round_ties_even();
        let levels = array.scalars().map(|value| steps(value) + zero_point as f32);
        match kept.dtype == DType::I16 {
            true => Array::new(array.shape(), &levels.map(|it| it as i16).collect::<Vec<_>>()),
            false => Array::new(array.shape(), &levels.map(|it| it as i8).collect::<Vec<_>>()),
        }
    }
}

impl Session {
    /// A copy of the state of all the methods, by the names of PyTorch's buffers. State that the
    /// program does not name goes by its method and its value, as `forward.%3`.
    pub fn state(&mut self) -> Result<BTreeMap<String, Array>, Error> {
        let mut state = BTreeMap::new();
        self.visit(&places(self.model().files())?, |model, place| {
            let value = model.method().value(place.value).map_err(ModelError::from)?;
            if let EValue::Tensor(tensor) = value {
                state.insert(
                    place.name.clone(),
                    place.read(tensor.try_into().map_err(ArrayError::from)?)?,
                );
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
            fitting.insert(name, place.stored(array)?);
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
        let names = Names::of(&meta);
        for tensor in state_of(&meta)? {
            let (value, dtype, mut type_name) =
                (tensor.index(), tensor.dtype(), tensor_type(&tensor));
            let quantization =
                tensor.name().and_then(|name| names.quantized().state.get(name)).copied();
            if quantization.is_some() {
                type_name = type_name.replacen(dtype.name(), DType::F32.name(), 1);
            }
            let name = match tensor.name() {
                Some(name) if name.starts_with(MARK_PREFIX) => continue,
                Some(name) if *types.entry(name).or_insert(type_name.clone()) == type_name => {
                    name.to_owned()
                }
                Some(name) => format!("{method}.{name}"),
                None => format!("{method}.%{value}"),
            };
            places.push(Place {
                name,
                method: method.clone(),
                value,
                dtype,
                type_name,
                quantization,
            });
        }
    }
    Ok(places)
}
