//! Sums of products over labelled dimensions, as batched matrix products.

use super::Aliasing::OfEachTensor;
use super::matmul::matmul;
use super::{AtenCall, Decomposition, one};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Builder, Dim, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("einsum", |b, c| einsum(b, c, c.string("equation").unwrap_or(""), &c.tensors("tensors")?))
        .aliasing(OfEachTensor),
    one("tensordot", |b, c| tensordot(b, c, &c.ints("dims_self")?, &c.ints("dims_other")?)),
    one("inner", |b, c| {
        let has_scalar = b.ty(c.input()?)?.rank().min(b.ty(c.tensor("other")?)?.rank()) == 0;
        let last: &[i64] = if has_scalar { &[] } else { &[-1] };
        let promoted = c.converted(b, |_, _| true)?;
        tensordot(b, &promoted, last, last)
    }),
    one("bilinear", |b, c| {
        let operands = [c.input()?, c.tensor("weight")?, c.tensor("input2")?];
        let y = einsum(b, c, "...i,oij,...j->...o", &operands)?;
        c.optional_tensor("bias").map_or(Ok(y), |bias| b.add(y, bias))
    }),
];

/// Each operand is compared with all the others.
const MAX_OPERANDS: usize = 256;

/// A letter's code, or for a dimension under an ellipsis, its position from the ellipsis's end.
type Label = i64;

struct Operand {
    value: ValueId,
    labels: Vec<Label>,
}

fn einsum(b: &mut Builder, c: &AtenCall<'_>, text: &str, tensors: &[ValueId]) -> Result<ValueId> {
    if tensors.len() > MAX_OPERANDS {
        return Err(unsupported!("it has more than {MAX_OPERANDS} operands"));
    }
    let text = text.replace(' ', "");
    let (inputs, output) = text.split_once("->").map_or((&*text, None), |(a, b)| (a, Some(b)));
    let operand =
        |(term, &value)| Ok(Operand { value, labels: labels(term, b.ty(value)?.rank())? });
    let operands = inputs.split(',').zip(tensors).map(operand).collect::<Result<Vec<_>>>()?;
    let output = match output {
        Some(term) => labels(term, c.result()?.rank())?,
        None => {
            let all: Vec<_> = operands.iter().flat_map(|operand| operand.labels.clone()).collect();
            let is_lone = |label: &Label| all.iter().filter(|other| *other == label).count() == 1;
            let mut kept: Vec<_> = all.iter().copied().filter(|l| *l < 0 || is_lone(l)).collect();
            kept.sort_unstable();
            kept.dedup();
            kept
        }
    };
    contract(b, c, operands, &output)
}

fn labels(term: &str, rank: usize) -> Result<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    let hidden = rank.checked_sub(before.len() + after.len());
    let hidden = hidden.ok_or_else(|| invalid!("{term:?} does not fit {rank} dimensions"))?;
    let (before, after) = (before.bytes().map(Label::from), after.bytes().map(Label::from));
    Ok(before.chain(-(hidden as Label)..0).chain(after).collect())
}

fn tensordot(b: &mut Builder, c: &AtenCall<'_>, own: &[i64], other: &[i64]) -> Result<ValueId> {
    let (left, right) = (c.input()?, c.tensor("other")?);
    let (left_type, right_type) = (b.ty(left)?, b.ty(right)?);
    let mut output: Vec<_> = (0..(left_type.rank() + right_type.rank()) as Label).collect();
    let (left_labels, right_labels) = output.split_at(left_type.rank());
    let mut operands = vec![
        Operand { value: left, labels: left_labels.to_vec() },
        Operand { value: right, labels: right_labels.to_vec() },
    ];
    for (&own, &other) in own.iter().zip(other) {
        let shared = left_type.axis(own)? as Label;
        let label = operands[1].labels.get_mut(right_type.axis(other)?);
        let replaced = label.map(|label| std::mem::replace(label, shared));
        output.retain(|&label| label != shared && Some(label) != replaced);
    }
    contract(b, c, operands, &output)
}

/// Multiplies the operands from left to right, and sums over each label once nothing needs it.
fn contract(
    b: &mut Builder,
    c: &AtenCall<'_>,
    operands: Vec<Operand>,
    output: &[Label],
) -> Result<ValueId> {
    let operands = operands.into_iter().map(|operand| operand.simplified(b));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let mut product: Option<Operand> = None;
    for (position, operand) in operands.iter().enumerate() {
        let later = operands[position + 1..].iter().flat_map(|operand| &operand.labels);
        let needed: Vec<_> = later.chain(output).copied().collect();
        product = Some(match product {
            None => operand.summed(b, &needed)?,
            Some(left) => {
                let right = operand.summed(b, &[&needed[..], &left.labels].concat())?;
                left.times(b, &right, &needed)?
            }
        });
    }
    let product = product.ok_or_else(|| invalid!("it has no operands"))?;
    let y = b.permute(product.value, &product.axes(output))?;
    b.view(y, c.result()?.dims)
}

impl Operand {
    /// Drops the dimensions of size one, which broadcast, and takes a repeated label's diagonal.
    fn simplified(self, b: &mut Builder) -> Result<Self> {
        let labelled = self.labels.into_iter().zip(b.ty(self.value)?.dims);
        let (mut labels, dims): (Vec<_>, Vec<_>) = labelled.filter(|(_, dim)| !dim.is(1)).unzip();
        let mut value = b.view(self.value, dims)?;
        while let Some((first, second)) = (0..labels.len()).find_map(|second| {
            Some((labels[..second].iter().position(|&label| label == labels[second])?, second))
        }) {
            let (mut ty, label) = (b.ty(value)?, labels.remove(second));
            let size = ty.dims.remove(second);
            ty.dims.remove(first);
            labels.remove(first);
            ty.dims.push(size);
            labels.push(label);
            value = b.call("diagonal_copy", args![value, 0, first, second], ty)?;
        }
        Ok(Self { value, labels })
    }

    fn summed(&self, b: &mut Builder, needed: &[Label]) -> Result<Self> {
        let (labels, unneeded): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| needed.contains(label));
        let sum = b.reduce("sum", self.value, &self.axes(&unneeded))?;
        let sum = b.cast(sum, b.ty(self.value)?.dtype)?;
        Ok(Self { value: b.view(sum, self.sizes(b, &labels)?)?, labels })
    }

    fn times(&self, b: &mut Builder, other: &Self, needed: &[Label]) -> Result<Self> {
        let (shared, rows): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, depth): (Vec<_>, Vec<_>) = shared.iter().partition(|l| needed.contains(l));
        let columns: Vec<_> =
            other.labels.iter().copied().filter(|l| !shared.contains(l)).collect();
        let left = self.grouped(b, [&batch, &rows, &depth])?;
        let right = other.grouped(b, [&batch, &depth, &columns])?;
        let product = matmul(b, left, right)?;
        let labels = [batch, rows].concat();
        let dims = [self.sizes(b, &labels)?, other.sizes(b, &columns)?].concat();
        Ok(Self { value: b.view(product, dims)?, labels: [labels, columns].concat() })
    }

    /// A batch of matrices, with each group of labels merged into one dimension.
    fn grouped(&self, b: &mut Builder, groups: [&[Label]; 3]) -> Result<ValueId> {
        let ordered = b.permute(self.value, &self.axes(&groups.concat()))?;
        let merged = groups[usize::from(groups[0].is_empty())..].iter();
        let dims = merged.map(|group| Ok(Dim::product(&self.sizes(b, group)?)));
        b.view(ordered, dims.collect::<Result<Vec<_>>>()?)
    }

    /// The dimensions of those labels that it has.
    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sizes(&self, b: &Builder, labels: &[Label]) -> Result<Vec<Dim>> {
        let ty = b.ty(self.value)?;
        self.axes(labels).into_iter().map(|axis| ty.dim(axis as i64)).collect()
    }
}
