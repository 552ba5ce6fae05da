//! Lends a kernel its arguments, once its outputs are known to be apart from the rest.

use core::cell::Cell;
use core::slice;

use super::{Frame, Slot, Stream, TensorSlot};
use crate::cores::Cores;
use crate::format::Indices;
use crate::tensor::expect_dtype;
use crate::{Call, Element, KernelError, Operator, Tensor, TensorMut};

/// Each tensor of an output is compared with each of another argument, so one must have few.
const MAX_PAIRED: usize = 256;

/// A kernel call whose arguments have been checked against the frame that it belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    operator: &'static Operator,
    args: &'a [[u8; 4]],
    /// A bit for each argument that shares bytes with the first output.
    in_place: u32,
    /// A tensor of the call is movable, so overlap must be checked each time.
    recheck: bool,
}

impl Site<'_> {
    pub(crate) fn operator(&self) -> &'static Operator {
        self.operator
    }

    /// The value that is the argument at this position.
    #[inline]
    pub(crate) fn value(&self, position: usize) -> Option<usize> {
        self.args.get(position).map(index)
    }

    /// The positions of the arguments whose bit is in `mask`.
    fn select(&self, mask: u32) -> impl Iterator<Item = usize> {
        (0..self.args.len()).filter(move |position| mask >> position & 1 != 0)
    }
}

#[inline]
fn index(word: &[u8; 4]) -> usize {
    u32::from_le_bytes(*word) as usize
}

impl<'a> Frame<'a> {
    /// Checks now whatever about a call's memory cannot change later.
    pub(crate) fn admit(
        &self,
        operator: &'static Operator,
        args: Indices<'a>,
    ) -> Result<Site<'a>, KernelError> {
        let args =
            args.words.get(..operator.arity()).ok_or(KernelError::BadArgument(args.len()))?;
        let site = Site { operator, args, in_place: 0, recheck: false };
        let is_movable =
            |member| self.own_descriptor(index(member)).is_ok_and(TensorSlot::is_movable);
        let has_movable = |position| self.members(&site, position).iter().any(is_movable);
        if operator.written != 0 && site.select(!operator.unread).any(has_movable) {
            return Ok(Site { recheck: true, ..site });
        }
        Ok(Site { in_place: self.find_in_place(&site)?, ..site })
    }

    /// Runs a kernel at a site that this frame has admitted.
    #[inline]
    pub(crate) fn call(&mut self, site: &Site<'a>) -> Result<(), KernelError> {
        if site.recheck { self.recheck_and_call(site) } else { self.lend(site, site.in_place) }
    }

    #[inline(never)]
    fn recheck_and_call(&mut self, site: &Site<'a>) -> Result<(), KernelError> {
        if let Ok(in_place) = self.find_in_place(site) {
            return self.lend(site, in_place);
        }
        // Stock ExecuTorch lets a moved value die early, so its last reader may write over it.
        // Many of its kernels survive that by luck; ours get a spare output instead.
        let output = site.value(site.operator.first_output()).ok_or(KernelError::Overlap)?;
        let work = || self.lend(site, self.find_in_place(site)?);
        // SAFETY: nothing is planned into the staging bytes, and `&mut self` rules out any slice.
        unsafe { self.descriptor(output)?.staged_in(self.staging, work) }
    }

    /// Callers hold `&mut self`, and have `in_place` from `find_in_place`.
    #[inline]
    fn lend(&self, site: &Site<'a>, in_place: u32) -> Result<(), KernelError> {
        let hidden = site.operator.written | site.operator.unread | in_place;
        let (untaken, scratch_taken) = (Cell::new(site.operator.written), Cell::new(false));
        (site.operator.kernel)(&Call::new(Loan {
            frame: self,
            site,
            hidden,
            untaken,
            scratch_taken,
        }))
    }

    /// Shows `look` a call's numbers and the types of its tensors, but none of their bytes.
    pub(crate) fn probe<T>(&self, site: &Site<'a>, look: fn(&Call<'_>) -> T) -> T {
        let (untaken, scratch_taken) = (Cell::new(0), Cell::new(true));
        look(&Call::new(Loan { frame: self, site, hidden: u32::MAX, untaken, scratch_taken }))
    }

    /// An argument itself, or the members of a list of tensors.
    fn members<'s>(&'s self, site: &'s Site<'_>, position: usize) -> &'s [[u8; 4]] {
        let Some(argument) = site.args.get(position) else { return &[] };
        match self.slots.get(index(argument)) {
            Some(Slot::Tensors(list)) => list.words,
            _ => slice::from_ref(argument),
        }
    }

    /// The arguments that overlap the first output, as they may: exactly, or from past the
    /// operator's lead. Other overlap is an error.
    fn find_in_place(&self, site: &Site<'_>) -> Result<u32, KernelError> {
        let Operator { written, reused, unread, .. } = *site.operator;
        let tensor = |member| self.descriptor(index(member)).ok();
        let mut in_place = 0;
        for (nth, output_at) in site.select(written).enumerate() {
            for other_at in site.select(!unread & !(1 << output_at)) {
                let (outputs, others) =
                    (self.members(site, output_at), self.members(site, other_at));
                if outputs.len().min(others.len()) > MAX_PAIRED {
                    return Err(KernelError::Invalid("two lists exceed 256 tensors"));
                }
                for output in outputs.iter().filter_map(tensor) {
                    for other in others.iter().filter_map(tensor) {
                        let (a, b) = (output.extent(), other.extent());
                        if a.start.max(b.start) >= a.end.min(b.end) {
                            continue;
                        }
                        let is_reused = reused >> other_at & 1 != 0 && output.coincides_with(other);
                        let is_led = || {
                            let lead =
                                site.operator.lead_of_call.and_then(|ask| self.probe(site, ask));
                            other_at == 0
                                && lead.is_some_and(|lead| b.start.saturating_sub(a.start) >= lead)
                        };
                        if nth > 0 || !(is_reused || is_led()) {
                            return Err(KernelError::Overlap);
                        }
                        in_place |= 1 << other_at;
                    }
                }
            }
        }
        Ok(in_place)
    }
}

/// A kernel's exclusive use of a frame.
pub(crate) struct Loan<'c> {
    frame: &'c Frame<'c>,
    site: &'c Site<'c>,
    /// A bit for each argument whose bytes an output may cover.
    hidden: u32,
    /// A bit for each output that has not been handed out.
    untaken: Cell<u32>,
    scratch_taken: Cell<bool>,
}

impl Loan<'_> {
    pub(crate) fn operator(&self) -> &'static Operator {
        self.site.operator
    }

    #[inline]
    fn value(&self, position: usize) -> Result<usize, KernelError> {
        self.site.value(position).ok_or(KernelError::BadArgument(position))
    }

    #[inline]
    pub(crate) fn argument(&self, position: usize) -> Result<&Slot<'_>, KernelError> {
        self.slot(self.value(position)?).ok_or(KernelError::BadArgument(position))
    }

    #[inline]
    pub(crate) fn slot(&self, value: usize) -> Option<&Slot<'_>> {
        self.frame.slot(value)
    }

    #[inline]
    pub(crate) fn cores(&self) -> Cores<'_> {
        let cores = Cores::one(crate::simd::Level::current());
        #[cfg(feature = "std")]
        let cores = cores.with(self.frame.pool.as_ref());
        cores
    }

    /// The tensor that an argument is or, given `member`, has at that place in its list.
    #[inline]
    fn descriptor(
        &self,
        position: usize,
        member: Option<usize>,
    ) -> Result<&TensorSlot<'_>, KernelError> {
        let value = match member {
            None => Some(self.value(position)?),
            Some(member) => match self.argument(position)? {
                Slot::Tensors(list) => list.get(member),
                _ => None,
            },
        };
        let tensor = value.and_then(|value| self.frame.descriptor(value).ok());
        tensor.ok_or(KernelError::BadArgument(position))
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn read(
        &self,
        position: usize,
        member: Option<usize>,
    ) -> Result<Tensor<'_>, KernelError> {
        let tensor = self.descriptor(position, member)?;
        if self.hidden >> position & 1 != 0 {
            return Ok(tensor.describe());
        }
        // SAFETY: only outputs are written, and `find_in_place` saw each apart from this tensor.
        unsafe { tensor.read() }
    }

    /// The right to write an output, which is given once.
    #[inline]
    pub(crate) fn take(&self, position: usize) -> Result<Output<'_>, KernelError> {
        self.value(position)?;
        match self.untaken.replace(self.untaken.get() & !(1 << position)) >> position & 1 {
            0 => Err(KernelError::BadArgument(position)),
            _ => Ok(Output { loan: self, position }),
        }
    }

    /// The first argument, and the right to write the first output, which may overlap it.
    pub(crate) fn stream<I: Element, O: Element>(
        &self,
        shape: &[usize],
    ) -> Result<Stream<'_, I, O>, KernelError> {
        let position = self.operator().first_output();
        self.operator().lead.ok_or(KernelError::BadArgument(0))?;
        self.take(position)?;
        let (input, output) = (self.descriptor(0, None)?, self.descriptor(position, None)?);
        expect_dtype::<I>(input.dtype)?;
        expect_dtype::<O>(output.dtype)?;
        output.resize(shape)?;
        // SAFETY: with a lead the input is plainly read, so `find_in_place` saw it apart from the
        // other outputs. The output is as in `Output::write`.
        unsafe { Stream::new(input.region()?, output.region()?) }
    }

    /// The scratch, which is given once.
    #[allow(clippy::mut_from_ref, reason = "it is given once")]
    pub(crate) fn take_scratch(&self) -> &mut [u8] {
        if self.scratch_taken.replace(true) {
            return &mut [];
        }
        // SAFETY: no tensor lies in the scratch, and the flag makes this its only slice.
        unsafe { slice::from_raw_parts_mut(self.frame.scratch.start, self.frame.scratch.len) }
    }

    /// Points the argument `view` at the bytes of the argument `base`.
    pub(crate) fn view(
        &self,
        base: usize,
        view: usize,
        shape: &[usize],
    ) -> Result<(), KernelError> {
        // Moving a tensor would void the overlap check, if there were outputs to check.
        if self.site.operator.written != 0 {
            return Err(KernelError::BadArgument(view));
        }
        let base = self.frame.descriptor(self.value(base)?)?;
        let view = self.frame.descriptor(self.value(view)?)?;
        if base.dtype != view.dtype {
            return Err(KernelError::DTypeMismatch { expected: base.dtype, found: view.dtype });
        }
        view.view(base.region()?, shape)
    }
}

/// The right to write one argument.
pub(crate) struct Output<'c> {
    loan: &'c Loan<'c>,
    position: usize,
}

impl<'c> Output<'c> {
    /// The same right for a shorter time. Members of a list may overlap, so they take turns.
    pub(crate) fn reborrow(&mut self) -> Output<'_> {
        Output { loan: self.loan, position: self.position }
    }

    #[inline]
    pub(crate) fn write(
        self,
        member: Option<usize>,
        shape: Option<&[usize]>,
    ) -> Result<TensorMut<'c>, KernelError> {
        let tensor = self.loan.descriptor(self.position, member)?;
        if let Some(shape) = shape {
            tensor.resize(shape)?;
        }
        // SAFETY: `find_in_place` saw this apart from the other outputs and from every argument
        // that `read` shows, and the result uses up the only right to it.
        unsafe { tensor.write() }
    }
}
