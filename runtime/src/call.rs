//! What a kernel sees: its arguments, by their position in the operator's schema.

use core::ops::Deref;

use bytemuck::Pod;

use crate::cores::Cores;
use crate::format::{Indices, TensorMeta, Value};
use crate::memory::{Loan, Output, Slot, Stream};
use crate::{Element, KernelError, MAX_RANK, MethodMeta, Operator, Scalar, Tensor, TensorMut};

type Result<T> = core::result::Result<T, KernelError>;

/// One call of a kernel.
pub struct Call<'c> {
    loan: Loan<'c>,
}

impl<'c> Call<'c> {
    #[inline]
    pub(crate) fn new(loan: Loan<'c>) -> Self {
        Self { loan }
    }

    /// A tensor. Of an output or a `meta` argument it gives only the dtype and the sizes.
    #[inline]
    pub fn tensor(&self, position: usize) -> Result<Tensor<'_>> {
        self.loan.read(position, None)
    }

    /// A list of tensors.
    pub fn tensors(&self, position: usize) -> Result<TensorList<'_>> {
        match self.loan.argument(position)? {
            Slot::Tensors(members) => {
                Ok(TensorList { loan: &self.loan, position, members: *members })
            }
            _ => Err(KernelError::BadArgument(position)),
        }
    }

    /// A number of any kind.
    #[inline]
    pub fn scalar(&self, position: usize) -> Result<Scalar> {
        self.loan.argument(position)?.scalar().ok_or(KernelError::BadArgument(position))
    }

    /// An integer.
    #[inline]
    pub fn int(&self, position: usize) -> Result<i64> {
        as_int(self.scalar(position)?).ok_or(KernelError::BadArgument(position))
    }

    /// An integer of 32 bits. A layer reads many, so this is as short as can be.
    #[inline(never)]
    pub(crate) fn small_int(&self, position: usize) -> Option<i32> {
        small_int(self.loan.argument(position).ok()?)
    }

    /// See [`Arguments::sides`](crate::Arguments::sides).
    pub(crate) fn small_sides(&self, position: usize, sides: &mut [usize; 4]) -> Option<()> {
        let Slot::Ints(items) = self.loan.argument(position).ok()? else { return None };
        let len = Some(items.len()).filter(|len| matches!(len, 1 | 2 | 4))?;
        for (side, item) in sides.iter_mut().zip(items.iter()) {
            *side = small_int(self.loan.slot(item)?)?.try_into().ok()?;
        }
        if len < 4 {
            sides[1] = sides[len - 1];
            (sides[2], sides[3]) = (sides[0], sides[1]);
        }
        Some(())
    }

    /// A number, as a float.
    #[inline]
    pub fn float(&self, position: usize) -> Result<f64> {
        self.scalar(position).map(Scalar::to_f64)
    }

    /// A number, as a truth value.
    #[inline]
    pub fn bool(&self, position: usize) -> Result<bool> {
        self.scalar(position).map(Scalar::to_bool)
    }

    /// A string.
    pub fn string(&self, position: usize) -> Result<&str> {
        match self.loan.argument(position)? {
            Slot::Str(text) => Ok(text),
            _ => Err(KernelError::BadArgument(position)),
        }
    }

    /// A list of at most two integers for each dimension that a tensor may have.
    pub fn ints(&self, position: usize) -> Result<Ints> {
        Ints::collect(self.int_items(position)?)
    }

    /// A list of any number of integers.
    pub fn int_items(&self, position: usize) -> Result<impl ExactSizeIterator<Item = Result<i64>>> {
        let bad = KernelError::BadArgument(position);
        let Slot::Ints(items) = self.loan.argument(position)? else { return Err(bad) };
        Ok(items.iter().map(move |item| {
            self.loan.slot(item).and_then(Slot::scalar).and_then(as_int).ok_or(bad)
        }))
    }

    /// A list of floats.
    pub fn floats(&self, position: usize) -> Result<impl ExactSizeIterator<Item = f64>> {
        match self.loan.argument(position)? {
            Slot::Floats(items) => Ok(items.iter().map(|&bytes| f64::from_le_bytes(bytes))),
            _ => Err(KernelError::BadArgument(position)),
        }
    }

    /// A list of truth values.
    pub fn bools(&self, position: usize) -> Result<impl ExactSizeIterator<Item = bool>> {
        match self.loan.argument(position)? {
            Slot::Bools(items) => Ok(items.iter().map(|&byte| byte != 0)),
            _ => Err(KernelError::BadArgument(position)),
        }
    }

    /// An argument that may be `None`, as in `call.optional(2, Call::tensor)`.
    #[inline]
    pub fn optional<'s, T>(
        &'s self,
        position: usize,
        get: impl FnOnce(&'s Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.loan.argument(position)? {
            Slot::None => Ok(None),
            _ => get(self, position).map(Some),
        }
    }

    /// An output, resized to `shape`. Each output can be taken once.
    #[inline]
    pub fn output(&self, position: usize, shape: &[usize]) -> Result<TensorMut<'_>> {
        self.loan.take(position)?.write(None, Some(shape))
    }

    /// An output at the size that it has.
    #[inline]
    pub fn output_as_is(&self, position: usize) -> Result<TensorMut<'_>> {
        self.loan.take(position)?.write(None, None)
    }

    /// An output that starts as a copy of an input, which costs nothing if that is in place.
    #[inline]
    pub fn copy_to_output(&self, input: usize, output: usize) -> Result<TensorMut<'_>> {
        let input = self.tensor(input)?;
        let mut output = self.output(output, &input.shape())?;
        let bytes = output.reborrow().bytes_of(input.dtype())?;
        if !input.is_in_place() {
            bytes.copy_from_slice(input.bytes()?);
        }
        Ok(output)
    }

    /// The first argument and the first output, resized to `shape`, of an operator with a lead.
    pub(crate) fn stream<I: Element, O: Element>(
        &self,
        shape: &[usize],
    ) -> Result<Stream<'_, I, O>> {
        self.loan.stream(shape)
    }

    /// The dtype and the present sizes of the output of a [`stream`](Self::stream).
    pub(crate) fn streamed_output(&self) -> Result<Tensor<'_>> {
        self.tensor(self.operator().first_output())
    }

    pub(crate) fn operator(&self) -> &'static Operator {
        self.loan.operator()
    }

    /// A list of outputs.
    pub fn outputs(&self, position: usize) -> Result<OutputList<'_>> {
        Ok(OutputList { len: self.tensors(position)?.len(), right: self.loan.take(position)? })
    }

    /// Stores a number in an `out Scalar` argument.
    #[inline]
    pub fn set_scalar(&self, position: usize, value: Scalar) -> Result<()> {
        let Slot::Variable(scalar) = self.loan.argument(position)? else {
            return Err(KernelError::BadArgument(position));
        };
        scalar.set(value);
        Ok(())
    }

    /// At least the scratch that the operator declares, holding junk. It can be taken once.
    pub fn scratch<T: Pod>(&self) -> &mut [T] {
        bytemuck::pod_align_to_mut(self.loan.take_scratch()).1
    }

    /// What the kernel may compute with.
    #[inline]
    pub(crate) fn cores(&self) -> Cores<'_> {
        self.loan.cores()
    }

    /// Points the `view` argument at the bytes of the first one.
    pub(crate) fn set_view(&self, position: usize, shape: &[usize]) -> Result<()> {
        self.loan.view(0, position, shape)
    }
}

#[inline(always)]
fn small_int(slot: &Slot<'_>) -> Option<i32> {
    match slot.scalar()? {
        Scalar::Int(int) => int.try_into().ok(),
        _ => None,
    }
}

#[inline]
fn as_int(scalar: Scalar) -> Option<i64> {
    (!matches!(scalar, Scalar::Float(_))).then(|| scalar.to_i64())
}

/// A short list of integers, held inline. It dereferences to a slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ints {
    items: [i64; 2 * MAX_RANK],
    len: usize,
}

impl Ints {
    fn collect(items: impl Iterator<Item = Result<i64>>) -> Result<Self> {
        let mut list = Self::default();
        for item in items {
            *list.items.get_mut(list.len).ok_or(KernelError::RankTooHigh)? = item?;
            list.len += 1;
        }
        Ok(list)
    }
}

impl Deref for Ints {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.items[..self.len]
    }
}

/// An argument that is a list of tensors.
#[derive(Clone, Copy)]
pub struct TensorList<'c> {
    loan: &'c Loan<'c>,
    position: usize,
    members: Indices<'c>,
}

impl<'c> TensorList<'c> {
    /// How many entries it has.
    pub fn len(self) -> usize {
        self.members.len()
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.members.is_empty()
    }

    /// The tensor at this place.
    #[inline]
    pub fn get(self, index: usize) -> Result<Tensor<'c>> {
        self.loan.read(self.position, Some(index))
    }

    /// The entry at this place, in a list that may hold `None`.
    pub fn optional(self, index: usize) -> Result<Option<Tensor<'c>>> {
        match self.members.get(index).map(|value| self.loan.slot(value)) {
            Some(None | Some(Slot::None)) => Ok(None),
            _ => self.get(index).map(Some),
        }
    }

    /// Its tensors in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Result<Tensor<'c>>> + Clone {
        (0..self.len()).map(move |index| self.get(index))
    }
}

/// An output that is a list of tensors, written one at a time.
pub struct OutputList<'c> {
    right: Output<'c>,
    len: usize,
}

impl OutputList<'_> {
    /// How many tensors it has.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The tensor at this place, resized to `shape`.
    pub fn get(&mut self, index: usize, shape: &[usize]) -> Result<TensorMut<'_>> {
        self.right.reborrow().write(Some(index), Some(shape))
    }
}

/// A call as the file describes it, from which an operator sizes its scratch. Tensors have their
/// upper bounds. A number that an instruction computes is not known yet, and reads as zero.
#[derive(Clone, Copy, Debug)]
pub struct StaticCall<'a> {
    pub(crate) method: &'a MethodMeta<'a>,
    pub(crate) args: Indices<'a>,
    /// Of the machine that will run it, which may not be this one.
    pub(crate) has_vectors: bool,
}

impl<'a> StaticCall<'a> {
    /// Any argument.
    pub fn value(&self, position: usize) -> Result<Value<'a>> {
        let value = self.args.get(position).and_then(|value| self.method.value(value).ok());
        value.ok_or(KernelError::BadArgument(position))
    }

    /// A tensor.
    pub fn tensor(&self, position: usize) -> Result<TensorMeta<'a>> {
        self.value(position)?.tensor().ok_or(KernelError::BadArgument(position))
    }

    /// A number.
    pub fn scalar(&self, position: usize) -> Result<Scalar> {
        match self.value(position)? {
            Value::Scalar(scalar) => Ok(scalar),
            _ => Err(KernelError::BadArgument(position)),
        }
    }

    /// A short list of integers.
    pub fn ints(&self, position: usize) -> Result<Ints> {
        let bad = KernelError::BadArgument(position);
        let Value::Ints(items) = self.value(position)? else { return Err(bad) };
        Ints::collect(items.iter().map(|item| match self.method.value(item) {
            Ok(Value::Scalar(scalar)) => as_int(scalar).ok_or(bad),
            _ => Err(bad),
        }))
    }
}
