//! Calls on small static tensors, reduced at load to addresses and lengths.
//!
//! For a few elements, looking at the arguments costs far more than the work. An operator may say
//! what such a call comes down to; this module checks that once, and binds it.

mod arithmetic;
mod closure;
mod control;
mod copies;

pub(crate) use arithmetic::{Integers, Quads};
pub(crate) use closure::Shortcut;

use super::{Frame, Site, Slot};
use crate::DType;

/// What a call comes down to. Numbers are positions of arguments, and the output is the first.
#[derive(Clone, Copy)]
pub(crate) enum Idiom {
    /// The output is a function of each element of `a` and one of `b`.
    Quads { a: usize, b: usize, bind: fn(Quads<'_>) -> Shortcut<'_> },
    /// Argument 2 is a function of the numbers that are arguments 0 and 1.
    Integers(fn(Integers<'_>) -> Shortcut<'_>),
    /// The output is the elements of `from` that begin at `start`.
    Run { from: usize, start: usize },
    /// The output is the two tensors of a list, one after the other.
    Join { list: usize },
    /// The output is row `index` of `from`.
    Row { from: usize, index: usize },
    /// The output is dynamic, and now ends with `row` as its row `index`.
    LastRow { row: usize, index: usize },
}

impl<'a> Frame<'a> {
    /// The shortcut for an admitted call, if its operator has one and its arguments stay put.
    pub(crate) fn shortcut(&self, site: &Site<'a>) -> Option<Shortcut<'a>> {
        let idiom = self.probe(site, site.operator().idiom?)?;
        let slots: &'a [Slot<'a>] = self.slots;
        let slot = |position| slots.get(site.value(position)?);
        let may_vary = match idiom {
            Idiom::Integers(bind) => {
                return Integers::new([slot(0)?, slot(1)?, slot(2)?]).map(bind);
            }
            Idiom::Row { index, .. } | Idiom::LastRow { index, .. } => Some(index),
            _ => None,
        };
        let mut fixed = (0..site.operator().arity()).filter(|&position| Some(position) != may_vary);
        if fixed.any(|position| matches!(slot(position), Some(Slot::Variable(_)))) {
            return None;
        }

        let Slot::Tensor(output) = slot(site.operator().written.trailing_zeros() as usize)? else {
            return None;
        };
        let dtype = output.dtype;
        let tensor = |value| self.own_descriptor(value).ok().filter(|it| it.dtype == dtype);
        let input = |position| tensor(site.value(position)?)?.fixed_region();
        let number = |position| match slot(position)? {
            Slot::Literal(number) | Slot::Variable(number) => Some(number),
            _ => None,
        };
        let out = output.fixed_region().filter(|out| out.writable && out.len > 0);
        match idiom {
            Idiom::Quads { a, b, bind } if dtype == DType::F32 => {
                Quads::new(out?, input(a)?, input(b)?).map(bind)
            }
            Idiom::Quads { .. } | Idiom::Integers(_) => None,
            Idiom::Run { from, start } => match (out?, input(from)) {
                (out, Some(from)) => {
                    copies::run(out, from.part(start.checked_mul(dtype.size())? as u64, out.len)?)
                }
                (out, None) => {
                    let value = site.value(from)?;
                    let declared = tensor(value).filter(|it| !it.is_dynamic())?.describe();
                    let is_whole = (start, declared.numel * dtype.size()) == (0, out.len);
                    copies::moved(out, value, dtype).filter(|_| is_whole)
                }
            },
            Idiom::Join { list } => {
                let Slot::Tensors(list) = slot(list)? else { return None };
                let part = |nth| tensor(list.get(nth)?)?.fixed_region();
                copies::join(out.filter(|_| list.len() == 2)?, [part(0)?, part(1)?])
            }
            Idiom::Row { from, index } => copies::row(out?, input(from)?, number(index)?),
            Idiom::LastRow { row, index } => {
                let can_grow = output.is_dynamic() && !output.is_movable();
                let row = input(row).filter(|row| row.len > 0 && can_grow)?;
                copies::last_row(output, row, number(index)?)
            }
        }
    }
}
