//! Turns an export's arguments and types into the graph's.

use super::importer::{Binding, Importer};
use super::schema::Argument;
use crate::Error;
use crate::error::{Result, unsupported};
use crate::graph::{Arg, Builder, TensorType, Type, check_rank};

impl Importer<'_> {
    pub(super) fn arg(&mut self, b: &mut Builder, argument: &Argument) -> Result<Arg> {
        use Argument::*;
        Ok(match argument {
            AsNone(_) | AsPlacement(_) => Arg::None,
            AsTensor(tensor) => self.lookup(b, &tensor.name)?,
            AsName(name) => self.lookup(b, name)?,
            AsTensors(items) => Arg::List(
                items.iter().map(|item| self.lookup(b, &item.name)).collect::<Result<_>>()?,
            ),
            AsOptionalTensor(inner) | AsSymInt(inner) | AsSymFloat(inner) | AsSymBool(inner) => {
                self.arg(b, inner)?
            }
            AsOptionalTensors(items)
            | AsSymInts(items)
            | AsSymFloats(items)
            | AsSymBools(items) => {
                Arg::List(items.iter().map(|item| self.arg(b, item)).collect::<Result<_>>()?)
            }
            AsInt(integer) => (*integer).into(),
            AsInts(items) => items[..].into(),
            AsFloat(float) => float.0.into(),
            AsFloats(items) => Arg::List(items.iter().map(|float| float.0.into()).collect()),
            AsComplex { real, imag } => vec![real.0, imag.0].into(),
            AsBool(truth) => (*truth).into(),
            AsBools(items) => items[..].into(),
            AsString(text) => text.as_str().into(),
            AsScalarType(code) => (code.dtype()? as i64).into(),
            AsGraph(_) | AsOperator(_) | AsOther(_) => {
                return Err(unsupported!("an argument is of a kind that arenite lacks"));
            }
        })
    }

    fn lookup(&mut self, b: &mut Builder, name: &str) -> Result<Arg> {
        match self.bindings.get(name) {
            Some(Binding::Tensor(alias)) => self.read(b, *alias).map(Arg::Value),
            Some(Binding::Number(number)) => Ok(number.clone()),
            Some(Binding::Subclass { class, .. }) => Err(unsupported!(
                "{name:?} is of the tensor subclass {class:?}; call `run_decompositions()` on the \
                 export before saving it, which turns it into plain tensors"
            )),
            Some(Binding::Lost(why)) => Err(unsupported!("it reads {name:?}, {why}")),
            None => Err(Error::Damaged(format!("nothing makes the value {name:?}"))),
        }
    }

    pub(super) fn type_of(&mut self, name: &str, kind: &Argument) -> Result<Type> {
        let missing = || Error::Damaged(format!("the value {name:?} has no type"));
        Ok(match kind {
            Argument::AsSymInt(_) | Argument::AsSymInts(_) => Type::Int(
                self.graph
                    .sym_int_values
                    .get(name)
                    .map(|size| self.context.sizes.dim(size))
                    .transpose()?,
            ),
            Argument::AsSymFloat(_) | Argument::AsSymFloats(_) => Type::Float,
            Argument::AsSymBool(_) | Argument::AsSymBools(_) => Type::Bool,
            _ => {
                let meta = self.graph.tensor_values.get(name).ok_or_else(missing)?;
                check_rank(name, meta.sizes.len())?;
                let dims = meta
                    .sizes
                    .iter()
                    .map(|size| self.context.sizes.dim(size))
                    .collect::<Result<Vec<_>>>()?;
                if dims.iter().any(|dim| *dim.range().end() < 0) {
                    return Err(missing());
                }
                let parts = meta.dtype.is_complex().then(|| 2.into());
                TensorType::new(meta.dtype.dtype()?, dims.into_iter().chain(parts)).into()
            }
        })
    }
}
