//! Reads and writes a method's values, in terms of the graph.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use arenite_runtime::format::{TensorMeta, Value};
use arenite_runtime::{OperatorSet, ProgramFiles, Scalar};

use super::listing::{Listing, Slot};
use super::memory::{Changer, Content, Memory, Place, Space};
use super::structure::Item;
use super::{Refusal, constants};
use crate::error::{Result, invalid};
use crate::graph::{Arg, Builder, Dim, TensorType, Type, ValueId};

/// The memory of a value, or a part of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Variable {
    pub(super) place: Place,
    pub(super) slot: Slot,
}

/// What is read after a cond, a loop or an earlier call has changed it.
pub(super) type Demands = BTreeSet<(Changer, Variable)>;

/// All that is known of a method before it is run on paper.
pub(super) struct Source<'a> {
    pub(super) files: &'a ProgramFiles,
    pub(super) operators: OperatorSet<'a>,
    pub(super) listing: Listing<'a>,
    pub(super) body: Vec<Item>,
    /// Of the static views.
    pub(super) bases: HashMap<Slot, Slot>,
}

/// One run through a method.
pub(super) struct Lifter<'s> {
    pub(super) source: &'s Source<'s>,
    pub(super) listing: &'s Listing<'s>,
    pub(super) memory: Memory,
    /// The demands of earlier runs, which this one meets.
    demands: HashMap<Changer, Vec<Variable>>,
    /// The demands that this run has found. If there are any, its graph is of no use.
    pub(super) unmet: Demands,
    constants: HashMap<Slot, ValueId>,
    /// Runs of a tensor's elements, as flat tensors.
    cuts: HashMap<(ValueId, Range<u64>), ValueId>,
    sizes_made: usize,
}

impl<'s> Lifter<'s> {
    pub(super) fn new(source: &'s Source<'s>, demanded: &Demands) -> Self {
        let mut demands = HashMap::<_, Vec<Variable>>::new();
        for &(changer, variable) in demanded {
            // In this order, a variable and the parts of it are neighbours.
            let variables = demands.entry(changer).or_default();
            if !variables.last().is_some_and(|last| last.place.contains(&variable.place)) {
                variables.pop_if(|last| variable.place.contains(&last.place));
                variables.push(variable);
            }
        }
        Self {
            source,
            listing: &source.listing,
            memory: Memory::default(),
            demands,
            unmet: Demands::new(),
            constants: HashMap::new(),
            cuts: HashMap::new(),
            sizes_made: 0,
        }
    }

    pub(super) fn demanded_of(&self, changer: Changer) -> Vec<Variable> {
        self.demands.get(&changer).cloned().unwrap_or_default()
    }

    /// What an argument is at this point.
    pub(super) fn read(&mut self, b: &mut Builder, slot: Slot) -> Result<Arg> {
        let Some(entries) = self.listing.entries(slot)? else { return self.read_single(b, slot) };
        let read =
            |entry: Option<Slot>| entry.map_or(Ok(Arg::None), |slot| self.read_single(b, slot));
        entries.into_iter().map(read).collect::<Result<_>>().map(Arg::List)
    }

    fn read_single(&mut self, b: &mut Builder, slot: Slot) -> Result<Arg> {
        let spend = |length: usize| self.listing.progress.spend(length);
        Ok(match self.listing[slot] {
            Value::Tensor(_) => self.read_tensor(b, slot)?.into(),
            Value::Scalar(fixed) if self.listing.uses(slot).writes == 0 => fixed.into(),
            Value::Scalar(_) => self.load(b, self.variable(slot))?,
            Value::None => Arg::None,
            Value::Str(text) => spend(text.len()).map(|()| text.into())?,
            Value::Floats(items) => {
                spend(items.len())?;
                Vec::from_iter(items.iter().map(|&bytes| f64::from_le_bytes(bytes))).into()
            }
            Value::Bools(items) => {
                spend(items.len())?;
                Vec::from_iter(items.iter().map(|&byte| byte != 0)).into()
            }
            _ => return Err(invalid!("%{} is a list inside a list", slot.0)),
        })
    }

    pub(super) fn read_tensor(&mut self, b: &mut Builder, slot: Slot) -> Result<ValueId> {
        let tensor = self.tensor(slot)?;
        if let Some(&base) = self.source.bases.get(&slot) {
            let base = self.read_tensor(b, base)?;
            return reshape(b, base, &constants::bounds(&tensor), slot);
        }
        let is_constant = tensor.has_data() && tensor.allocation().is_none();
        let uses = self.listing.uses(slot);
        let is_empty = tensor.bytes() == 0 && uses.writes == 0 && !uses.is_input;
        if !is_constant && !is_empty {
            return self.load_tensor(b, self.variable(slot));
        } else if !self.constants.contains_key(&slot) {
            let constant =
                b.constant(constants::content(self.source.files, self.listing, &tensor)?);
            self.constants.insert(slot, constant);
        }
        Ok(self.constants[&slot])
    }

    /// A tensor with the dtype and the shape of this one, whose bytes may be long gone.
    pub(super) fn read_shape(&mut self, b: &mut Builder, slot: Slot) -> Result<ValueId> {
        let tensor = self.tensor(slot)?;
        if let Some(known) = self.last_written(slot) {
            Ok(known)
        } else if tensor.is_dynamic() || self.listing.uses(slot).is_alias {
            self.read_tensor(b, slot)
        } else {
            blank(b, constants::bounds(&tensor))
        }
    }

    /// The tensor that was last written to this very descriptor, if that is plain.
    pub(super) fn last_written(&self, slot: Slot) -> Option<ValueId> {
        match &self.memory.read(Place::own(slot))[..] {
            [(_, Content::Value { value, .. })] => value.value(),
            _ => None,
        }
    }

    pub(super) fn write(&mut self, slot: Slot, value: impl Into<Arg>) -> Result<()> {
        let value = value.into();
        let is_writable = match self.listing[slot] {
            Value::Tensor(tensor) => tensor.allocation().is_some() || !tensor.has_data(),
            other => matches!(other, Value::Scalar(_)),
        };
        if !is_writable {
            return Err(invalid!("%{} is written, but is a constant", slot.0));
        }
        self.places(slot).try_for_each(|place| self.store(place, value.clone()))
    }

    /// Gives all the memory of a value some content that is no value.
    pub(super) fn mark(&mut self, slot: Slot, content: &Content) -> Result<()> {
        self.places(slot).try_for_each(|place| self.fill(place, content.clone()))
    }

    pub(super) fn store(&mut self, place: Place, value: impl Into<Arg>) -> Result<()> {
        self.fill(place, Content::Value { value: value.into(), whole: place })
    }

    fn fill(&mut self, place: Place, content: Content) -> Result<()> {
        self.listing.progress.spend(1 + self.memory.write(place, content))
    }

    pub(super) fn load_tensor(&mut self, b: &mut Builder, variable: Variable) -> Result<ValueId> {
        let value = self.load(b, variable)?.value().filter(|&value| b.ty(value).is_ok());
        value
            .ok_or_else(|| invalid!("%{} holds a number where a tensor is needed", variable.slot.0))
    }

    pub(super) fn load(&mut self, b: &mut Builder, variable: Variable) -> Result<Arg> {
        let pieces = self.memory.read(variable.place);
        self.listing.progress.spend(pieces.len())?;
        let (mut parts, slot) = (Vec::new(), variable.slot);
        for (place, content) in pieces {
            parts.push(match content {
                Content::Undefined => return Err(Refusal::Undefined { value: slot.0 }.into()),
                Content::Value { value, whole } if whole == place => value,
                Content::Value { value, whole } => {
                    self.cut(b, &value, whole, Variable { place, slot })?.into()
                }
                Content::Changed(changer) => {
                    self.unmet.insert((changer, Variable { place, slot }));
                    b.fresh(self.type_of(Variable { place, slot })?).into()
                }
            });
        }
        match variable.place.space {
            Space::Own(_) => Ok(parts.pop().into()),
            Space::Arena(_) => self.join(b, &parts, variable).map(Arg::Value),
        }
    }

    /// The erased slice that takes `part` out of a tensor that was written to `whole`.
    fn cut(
        &mut self,
        b: &mut Builder,
        value: &Arg,
        whole: Place,
        part: Variable,
    ) -> Result<ValueId> {
        let flat = self.flat_type(Variable { place: whole, ..part })?;
        let size = flat.dtype.size() as u64;
        let [start, end] = [part.place.start, part.place.end].map(|at| at - whole.start);
        let value = value.value().filter(|_| start % size == 0 && end % size == 0);
        let value = value.ok_or(Refusal::Reinterpreted { value: part.slot.0 })?;
        let (start, end, all) = (start / size, end / size, (whole.end - whole.start) / size);
        if b.ty(value)?.dtype != flat.dtype {
            return Err(Refusal::Reinterpreted { value: part.slot.0 }.into());
        }
        let flat = self.cut_once(b, value, 0..all, |b| b.view(value, flat.dims))?;
        self.cut_once(b, value, start..end, |b| b.slice(flat, 0, start as i64, end as i64))
    }

    /// Makes a cut unless it is still in sight. Each new one would keep all of `value` alive.
    fn cut_once(
        &mut self,
        b: &mut Builder,
        value: ValueId,
        elements: Range<u64>,
        make: impl FnOnce(&mut Builder) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let key = (value, elements);
        match self.cuts.get(&key).filter(|&&cut| b.producer(cut).is_some()) {
            Some(&cut) => Ok(cut),
            None => make(b).inspect(|&cut| _ = self.cuts.insert(key, cut)),
        }
    }

    /// The erased cat, or the view, that makes one tensor of these parts.
    fn join(&mut self, b: &mut Builder, parts: &[Arg], variable: Variable) -> Result<ValueId> {
        let (ty, slot) = (self.tensor_type(variable)?, variable.slot);
        let parts: Vec<_> = parts.iter().flat_map(Arg::values).collect();
        if let [only] = parts[..] {
            return reshape(b, only, &ty, slot);
        }
        let flatten = |part| {
            let length = b.ty(part)?.bounds().into_iter().fold(1, usize::saturating_mul);
            reshape(b, part, &ty.with_dims([length as i64]), slot)
        };
        let parts = parts.into_iter().map(flatten).collect::<Result<Vec<_>>>()?;
        let flat = b.cat(&parts, 0)?;
        let joined = b.view(flat, ty.dims)?;
        b.name(joined, &self.listing.name(slot));
        // A second read must not join them again, since a part can lie in only one cat.
        self.store(variable.place, joined).map(|()| joined)
    }

    /// Where a read of the value looks. The sizes of a dynamic tensor are not in its bytes.
    pub(super) fn variable(&self, slot: Slot) -> Variable {
        let is_static = self.listing.tensor(slot).is_some_and(|tensor| !tensor.is_dynamic());
        Variable { place: self.bytes(slot).filter(|_| is_static).unwrap_or(Place::own(slot)), slot }
    }

    fn places(&self, slot: Slot) -> impl Iterator<Item = Place> + use<> {
        [Place::own(slot)].into_iter().chain(self.bytes(slot))
    }

    /// A tensor's place in an arena, if the program is one whose plan has meaning.
    fn bytes(&self, slot: Slot) -> Option<Place> {
        let tensor = self.listing.tensor(slot).filter(|tensor| tensor.bytes() > 0)?;
        let at = tensor
            .allocation()
            .filter(|_| self.listing.is_ours() && !self.listing.uses(slot).is_alias)?;
        let end = at.offset.checked_add(tensor.bytes() as u64)?;
        Some(Place { space: Space::Arena(at.arena), start: at.offset, end })
    }

    /// The type of a new value for a variable.
    pub(super) fn type_of(&mut self, variable: Variable) -> Result<Type> {
        Ok(match self.listing[variable.slot] {
            Value::Scalar(Scalar::Bool(_)) => Type::Bool,
            Value::Scalar(Scalar::Float(_)) => Type::Float,
            Value::Scalar(_) => Type::Int(None),
            _ => self.tensor_type(variable)?.into(),
        })
    }

    /// A program says only that a tensor is dynamic, so each of its sizes is a symbol of its own.
    pub(super) fn tensor_type(&mut self, variable: Variable) -> Result<TensorType> {
        let tensor = self.tensor(variable.slot)?;
        let mut ty = constants::bounds(&tensor);
        if variable != self.variable(variable.slot) {
            return self.flat_type(variable);
        }
        for dim in ty.dims.iter_mut().filter(|_| tensor.is_dynamic()) {
            self.sizes_made += 1;
            *dim = Dim::dynamic(&format!("s{}", self.sizes_made), 0..=*dim.range().end());
        }
        Ok(ty)
    }

    fn flat_type(&self, Variable { place, slot }: Variable) -> Result<TensorType> {
        let dtype = self.tensor(slot)?.dtype();
        let (bytes, size) = (place.end - place.start, dtype.size() as u64);
        let ty = (bytes % size == 0).then(|| TensorType::new(dtype, [(bytes / size) as i64]));
        Ok(ty.ok_or(Refusal::Reinterpreted { value: slot.0 })?)
    }

    pub(super) fn tensor(&self, slot: Slot) -> Result<TensorMeta<'s>> {
        self.listing.tensor(slot).ok_or_else(|| invalid!("%{} is not a tensor", slot.0))
    }
}

/// A tensor of this static type, whose elements do not matter.
pub(super) fn blank(b: &mut Builder, ty: TensorType) -> Result<ValueId> {
    b.call("empty", args![ty.dims.clone()], ty)
}

/// The bytes of `value` as the tensor `reader` of type `ty` sees them.
fn reshape(b: &mut Builder, value: ValueId, ty: &TensorType, reader: Slot) -> Result<ValueId> {
    if b.ty(value)?.dtype != ty.dtype {
        return Err(Refusal::Reinterpreted { value: reader.0 }.into());
    }
    b.view(value, ty.dims.clone())
}
