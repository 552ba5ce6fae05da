//! Branches and loops.

use arenite_runtime::DType;

use super::{Builder, Scope};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Action, Arg, Block, Dim, Feed, Node, TensorType, Type, ValueId};

/// Every pass recurses into blocks, so their depth is limited.
pub(crate) const MAX_NESTING: usize = 64;

impl Builder {
    /// The results of `if_true` if `predicate`, a tensor of one element, is not zero, and
    /// otherwise those of `if_false`. Only that arm runs.
    pub fn cond(
        &mut self,
        predicate: ValueId,
        if_true: impl FnOnce(&mut Self) -> Result<Vec<ValueId>>,
        if_false: impl FnOnce(&mut Self) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let arms = [self.block_of_values(&[], if_true)?, self.block_of_values(&[], if_false)?];
        let results = arms[0].results.iter().zip(&arms[1].results);
        let types = results.map(|(a, b)| self.either(a, b)).collect::<Result<_>>()?;
        self.push_cond(predicate, arms, types)
    }

    /// While `test` holds for the carries, replaces them by what `body` makes of them. Gives the
    /// last ones. A carry must keep its type, and so its sizes.
    pub fn while_loop(
        &mut self,
        initial: &[ValueId],
        test: impl FnOnce(&mut Self, &[ValueId]) -> Result<ValueId>,
        body: impl FnOnce(&mut Self, &[ValueId]) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let carries = self.feeds(initial, Ok)?;
        let inner = inner_values(&carries);
        let test = self.block_of_values(&inner, |b| {
            let goes_on = test(b, &inner)?;
            Ok(vec![b.truth(goes_on)?])
        })?;
        let body = self.block_of_values(&inner, |b| body(b, &inner))?;
        let (types, []) = self.split_carries(&carries, &body)? else {
            return Err(invalid!("a while loop's body gives more values than it takes"));
        };
        self.push_control(Action::While { carries, test, body }, types)
    }

    /// Runs `body` on the carries and on each row of the sequences. It gives the next carries,
    /// then any other rows. The result is the last carries, then those rows stacked.
    ///
    /// The sequences must be of one length, and a carry must keep its type. With no carries this is
    /// a map.
    pub fn scan(
        &mut self,
        initial: &[ValueId],
        sequences: &[ValueId],
        body: impl FnOnce(&mut Self, &[ValueId], &[ValueId]) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let first = sequences.first().ok_or_else(|| invalid!("a scan needs a sequence"))?;
        let length = self.ty(*first)?.dim(0)?;
        for &sequence in sequences {
            let other = self.ty(sequence)?.dim(0)?;
            if other.fixed().zip(length.fixed()).is_some_and(|(other, length)| other != length) {
                return Err(invalid!("a scan's sequences have {length:?} and {other:?} rows"));
            }
        }
        let carries = self.feeds(initial, Ok)?;
        let rows =
            self.feeds(sequences, |ty| ty.dim(0).map(|_| ty.with_dims(ty.dims[1..].to_vec())))?;
        let (inner_carries, inner_rows) = (inner_values(&carries), inner_values(&rows));
        let variables = [&inner_carries[..], &inner_rows].concat();
        let body = self.block_of_values(&variables, |b| body(b, &inner_carries, &inner_rows))?;

        let (mut types, stacked) = self.split_carries(&carries, &body)?;
        for row in stacked.iter().flat_map(Arg::values) {
            let mut ty = self.ty(row)?;
            ty.dims.insert(0, length.clone());
            types.push(ty.into());
        }
        self.push_control(Action::Scan { carries, rows, body }, types)
    }

    /// Builds a block in which `variables` are defined.
    pub(crate) fn block(
        &mut self,
        variables: &[ValueId],
        build: impl FnOnce(&mut Self) -> Result<Vec<Arg>>,
    ) -> Result<Block> {
        if self.scopes.len() > MAX_NESTING {
            return Err(unsupported!("control flow is nested more than {MAX_NESTING} deep"));
        }
        let origin = self.origin.clone();
        self.scopes_opened += 1;
        self.scopes.push(Scope {
            serial: self.scopes_opened,
            is_loop: !variables.is_empty(),
            ..Scope::default()
        });
        variables.iter().for_each(|&variable| self.define(variable, None));
        let results = build(self).and_then(|results| {
            results.iter().flat_map(Arg::values).try_for_each(|value| self.check_visible(value))?;
            Ok(results)
        });
        let nodes = self.scopes.pop().unwrap_or_default().nodes;
        self.origin = origin;
        Ok(Block { nodes, results: results? })
    }

    pub(crate) fn push_cond(
        &mut self,
        predicate: ValueId,
        arms: [Block; 2],
        types: Vec<Type>,
    ) -> Result<Vec<ValueId>> {
        if arms.iter().any(|arm| arm.results.len() != types.len()) {
            return Err(invalid!("a cond's arms give different numbers of results"));
        }
        let predicate = self.truth(predicate)?;
        self.push_control(Action::Cond { predicate, arms }, types)
    }

    pub(crate) fn push_control(
        &mut self,
        action: Action,
        types: Vec<Type>,
    ) -> Result<Vec<ValueId>> {
        let outputs = types.into_iter().map(|ty| self.fresh(ty)).collect();
        self.push(Node { action, outputs, origin: self.origin.clone() })
    }

    fn block_of_values(
        &mut self,
        variables: &[ValueId],
        build: impl FnOnce(&mut Self) -> Result<Vec<ValueId>>,
    ) -> Result<Block> {
        self.block(variables, |b| Ok(build(b)?.into_iter().map(Arg::Value).collect()))
    }

    /// A value that a jump can test.
    pub(crate) fn truth(&mut self, value: ValueId) -> Result<ValueId> {
        match self.type_of(value) {
            Type::Bool => Ok(value),
            Type::Tensor(ty) if ty.numel().is(1) => self.cast(value, DType::Bool),
            other => Err(invalid!("a condition must have one element, but is of type {other:?}")),
        }
    }

    fn feeds(
        &mut self,
        outer: &[ValueId],
        inner_type: impl Fn(TensorType) -> Result<TensorType>,
    ) -> Result<Vec<Feed>> {
        let feed = |&outer| {
            let ty = inner_type(self.ty(outer)?)?;
            Ok(Feed { inner: self.fresh(ty), outer })
        };
        outer.iter().map(feed).collect()
    }

    /// Checks that a body's first results can be its next carries. Gives their types, and the rest.
    fn split_carries<'b>(
        &self,
        carries: &[Feed],
        body: &'b Block,
    ) -> Result<(Vec<Type>, &'b [Arg])> {
        let split = body.results.split_at_checked(carries.len());
        let (next, rest) = split.ok_or_else(|| invalid!("a loop's body gives too few carries"))?;
        let check = |(carry, next): (&Feed, ValueId)| match (self.ty(carry.inner)?, self.ty(next)?)
        {
            (ty, next) if ty.is_compatible_with(&next) => Ok(ty.into()),
            (ty, next) => Err(invalid!("a loop's carry changes from {ty:?} to {next:?}")),
        };
        let types = carries.iter().zip(next.iter().flat_map(Arg::values)).map(check);
        Ok((types.collect::<Result<_>>()?, rest))
    }

    /// The type of a tensor that is one of two. Where their sizes differ, its own is new.
    pub(crate) fn either(&self, a: &Arg, b: &Arg) -> Result<Type> {
        let ty =
            |arg: &Arg| self.ty(arg.value().ok_or_else(|| invalid!("an arm gives no tensor"))?);
        // Another cond may choose otherwise between the same two.
        let name = |axis| format!("{a:?} or {b:?} of arm {}, dimension {axis}", self.scopes_opened);
        let (mut ty, other) = (ty(a)?, ty(b)?);
        if (ty.dtype, ty.rank()) != (other.dtype, other.rank()) {
            return Err(invalid!("a cond's arms give {ty:?} and {other:?}"));
        }
        for (axis, (size, other)) in ty.dims.iter_mut().zip(&other.dims).enumerate() {
            if size != other {
                let range =
                    *size.lesser(other).range().start()..=*size.greater(other).range().end();
                *size = Dim::dynamic(&name(axis), range);
            }
        }
        Ok(ty.into())
    }
}

fn inner_values(feeds: &[Feed]) -> Vec<ValueId> {
    feeds.iter().map(|feed| feed.inner).collect()
}
