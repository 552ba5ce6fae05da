//! Matrix products.

use super::dense::{scratch, with_summable};
use super::engine::{Result, expect_size};
use super::work;
use crate::linalg::{Matmul, Number};
use crate::simd::vectorized;
use crate::{Call, DType, Element, KernelError, Operator, Scalar, StaticCall, Tensor, TensorMut};

operators! {
    ADDMM = Operator::new(
        "aten::addmm.out(Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1, \
         out Tensor out)",
        addmm,
    )
    .with_scratch(|call| scratch_bytes(call, 1, 5))
    .with_work(|call| work::matmul(call, 1, 5));

    BMM = Operator::new("aten::bmm.out(Tensor self, Tensor mat2, out Tensor out)", bmm)
        .with_scratch(|call| scratch_bytes(call, 0, 2))
        .with_work(|call| work::matmul(call, 0, 2));

    LINEAR = Operator::new(
        "aten::linear.out(Tensor input, Tensor weight, Tensor? bias=None, out Tensor out)",
        linear,
    )
    .with_scratch(|call| scratch_bytes(call, 0, 3))
    .with_work(|call| work::matmul(call, 0, 3));

    MM = Operator::new("aten::mm.out(Tensor self, Tensor mat2, out Tensor out)", |call| {
        let product = Product::of(call.tensor(0)?, call.tensor(1)?)?;
        product.write(call, call.output(2, &[product.matmul.rows, product.matmul.columns])?)
    })
    .with_scratch(|call| scratch_bytes(call, 0, 2))
    .with_work(|call| work::matmul(call, 0, 2));
}

fn addmm(call: &Call<'_>) -> Result {
    let mut product = Product::of(call.tensor(1)?, call.tensor(2)?)?;
    let Matmul { rows, columns, .. } = product.matmul;
    let addend = Addend::broadcast(call.tensor(0)?, rows, columns)?;
    product.addend = Some(Addend { beta: call.scalar(3)?, alpha: call.scalar(4)?, ..addend });
    product.write(call, call.output(5, &[rows, columns])?)
}

fn bmm(call: &Call<'_>) -> Result {
    let (left, right) = (call.tensor(0)?, call.tensor(1)?);
    let ([batch, rows, depth], [right_batch, right_depth, columns]) = (left.dims()?, right.dims()?);
    expect_size(batch, right_batch)?;
    expect_size(depth, right_depth)?;
    let matmul = Matmul { rows, depth, columns, transposed: false };
    let product = Product { matmul, left, right, addend: None };
    product.write(call, call.output(2, &[batch, rows, columns])?)
}

fn linear(call: &Call<'_>) -> Result {
    let (left, right) = (call.tensor(0)?, call.tensor(1)?);
    let (mut shape, [columns, depth]) = (left.shape(), right.dims()?);
    let last = shape.last_mut().ok_or(KernelError::RankMismatch { expected: 1, found: 0 })?;
    expect_size(depth, core::mem::replace(last, columns))?;
    let rows = crate::shape::numel(&shape[..shape.len() - 1]);
    let bias = call.optional(2, Call::tensor)?;
    let addend = bias.map(|bias| Addend::broadcast(bias, rows, columns)).transpose()?;
    let matmul = Matmul { rows, depth, columns, transposed: true };
    Product { matmul, left, right, addend }.write(call, call.output(3, &shape)?)
}

fn scratch_bytes(call: &StaticCall<'_>, left: usize, out: usize) -> Result<usize> {
    let (left, out) = (call.tensor(left)?, call.tensor(out)?);
    let (&[.., depth], &[ref rows @ .., columns], DType::F32) =
        (&*left.shape(), &*out.shape(), out.dtype())
    else {
        return Ok(0);
    };
    let matmul = Matmul { rows: crate::shape::numel(rows), depth, columns, transposed: false };
    Ok(if call.has_vectors { matmul.scratch_len() * size_of::<f32>() } else { 0 })
}

/// A matrix product, or a batch of them, whose sizes have been checked.
struct Product<'c> {
    matmul: Matmul,
    left: Tensor<'c>,
    right: Tensor<'c>,
    addend: Option<Addend<'c>>,
}

/// Makes the result `beta * tensor + alpha * product`.
struct Addend<'c> {
    tensor: Tensor<'c>,
    row_step: usize,
    column_step: usize,
    beta: Scalar,
    alpha: Scalar,
}

impl<'c> Product<'c> {
    fn of(left: Tensor<'c>, right: Tensor<'c>) -> Result<Self> {
        let ([rows, depth], [right_depth, columns]) = (left.dims()?, right.dims()?);
        expect_size(depth, right_depth)?;
        let matmul = Matmul { rows, depth, columns, transposed: false };
        Ok(Self { matmul, left, right, addend: None })
    }

    fn write(&self, call: &Call<'_>, out: TensorMut<'_>) -> Result {
        match out.dtype() {
            _ if out.numel() == 0 => Ok(()),
            DType::F32 => self.write_tuned(call, out.data()?),
            dtype => with_summable!(dtype, T => self.write_plain::<T>(out.data()?)),
        }
    }

    /// The left and right operands of one product of the batch.
    fn operands<T: Element>(&self, index: usize) -> Result<[&'c [T]; 2]> {
        let Matmul { rows, depth, columns, .. } = self.matmul;
        let matrix = |values: &'c [T], len: usize| &values[index * len..][..len];
        Ok([matrix(self.left.data()?, rows * depth), matrix(self.right.data()?, depth * columns)])
    }

    fn write_tuned(&self, call: &Call<'_>, out: &mut [f32]) -> Result {
        let scratch = scratch(call, self.matmul.scratch_len())?;
        for (index, out) in out.chunks_exact_mut(self.matmul.rows * self.matmul.columns).enumerate()
        {
            let [left, right] = self.operands(index)?;
            self.matmul.run(call.cores(), left, right, out, scratch);
        }
        let Some(addend) = &self.addend else { return Ok(()) };
        let (values, combine) = (addend.tensor.data::<f32>()?, addend.combiner::<f32>());
        vectorized(
            #[inline(always)]
            || {
                for (row, out) in out.chunks_exact_mut(self.matmul.columns).enumerate() {
                    let values = &values[row * addend.row_step..];
                    if addend.column_step == 0 {
                        out.iter_mut().for_each(|sum| *sum = combine(*sum, values[0]));
                    } else {
                        out.iter_mut()
                            .zip(values)
                            .for_each(|(sum, &value)| *sum = combine(*sum, value));
                    }
                }
            },
        );
        Ok(())
    }

    fn write_plain<T>(&self, out: &mut [T]) -> Result
    where
        T: Element + Number<Sum: Element>,
    {
        let addend = match &self.addend {
            Some(addend) => Some((addend, addend.tensor.data::<T>()?, addend.combiner::<T>())),
            None => None,
        };
        for (index, out) in out.chunks_exact_mut(self.matmul.rows * self.matmul.columns).enumerate()
        {
            let [left, right] = self.operands(index)?;
            for (row, out) in out.chunks_exact_mut(self.matmul.columns).enumerate() {
                for (column, slot) in out.iter_mut().enumerate() {
                    let mut sum = self.matmul.reference::<T>(left, right, row, column);
                    if let Some((addend, values, combine)) = &addend {
                        sum = combine(
                            sum,
                            values[row * addend.row_step + column * addend.column_step],
                        );
                    }
                    *slot = T::narrow(sum);
                }
            }
        }
        Ok(())
    }
}

impl<'c> Addend<'c> {
    fn broadcast(tensor: Tensor<'c>, rows: usize, columns: usize) -> Result<Self> {
        let (height, width) = match *tensor.shape() {
            [] => (1, 1),
            [width] => (1, width),
            _ => tensor.dims::<2>()?.into(),
        };
        let step = |size, wanted, step| match size {
            1 => Ok(0),
            _ => expect_size(wanted, size).map(|()| step),
        };
        let (row_step, column_step) = (step(height, rows, width)?, step(width, columns, 1)?);
        Ok(Self { tensor, row_step, column_step, beta: Scalar::Int(1), alpha: Scalar::Int(1) })
    }

    /// A value of the result, from those of the product and the tensor. As in BLAS, a term whose
    /// factor is zero is left out even if it is NaN.
    fn combiner<T: Number<Sum: Element>>(&self) -> impl Fn(T::Sum, T) -> T::Sum + use<T> {
        let [alpha, beta] = [self.alpha, self.beta].map(T::Sum::from_scalar);
        let zero = T::Sum::default();
        move |product, value| {
            let scaled = if alpha == zero { zero } else { T::add_product(zero, alpha, product) };
            if beta == zero { scaled } else { T::add_product(scaled, beta, value.widen()) }
        }
    }
}
