//! Random convolutional networks, in floats or quantized.

use arenite_runtime::DType;
use proptest::prelude::*;

use crate::error::Result;
use crate::graph::{Builder, Constant, Graph, TensorType, ValueId};

/// A kernel's size, a stride, a dilation, and how much of its reach is padding.
type Geometry = (usize, usize, usize, usize);

#[derive(Clone, Debug)]
pub(super) enum Block {
    Dense(usize, Geometry),
    Depthwise(Geometry),
    Max(Geometry),
    Average(usize),
    Residual(usize),
    /// Two convolutions of these sizes, joined along the channels.
    Branches(usize, usize),
    Tanh,
    /// Adds so many rows above and below, or with negative numbers drops them.
    Margins(i64, i64),
    /// Repeats each pixel this often, down and across.
    Upsample(usize),
    /// A convolution whose kernel's size and stride are both this.
    Transposed(usize),
    /// A product with each channel's mean, which needs the whole image.
    Excite,
}

struct Network {
    b: Builder,
    is_quantized: bool,
}

pub(super) fn noise(len: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * at + len) as f32).sin()).collect()
}

impl Network {
    fn round(&mut self, x: ValueId) -> Result<ValueId> {
        if !self.is_quantized {
            return Ok(x);
        }
        let (ty, coding) = (self.b.ty(x)?, args![0.03, -9, -128, 127, 1]);
        let args = [args![x], coding.clone()].concat();
        let levels = self.b.call(
            "quantized_decomposed::quantize_per_tensor",
            args,
            ty.with_dtype(DType::I8),
        )?;
        self.b.call(
            "quantized_decomposed::dequantize_per_tensor",
            [args![levels], coding].concat(),
            ty,
        )
    }

    fn weight(&mut self, shape: &[usize]) -> Result<ValueId> {
        let (values, scale) = (
            noise(shape.iter().product()),
            (shape[1..].iter().product::<usize>() as f32).powf(-0.5),
        );
        if !self.is_quantized {
            return Ok(self.b.constant(Constant::new(
                shape,
                &Vec::from_iter(values.iter().map(|it| it * scale)),
            )?));
        }
        let levels =
            Constant::new(shape, &Vec::from_iter(values.iter().map(|it| (it * 127.0) as i8)))?;
        let ty = levels.tensor_type().with_dtype(DType::F32);
        let args = args![self.b.constant(levels), f64::from(scale) / 127.0, 0, -128, 127, 1];
        self.b.call("quantized_decomposed::dequantize_per_tensor", args, ty)
    }

    /// A window that fits the image, as its four lists, and the type of its result.
    fn window(
        &self,
        x: ValueId,
        channels: usize,
        geometry: Geometry,
    ) -> Result<([Vec<usize>; 4], TensorType)> {
        let (ty, (kernel, stride, dilation, padding)) = (self.b.ty(x)?, geometry);
        let (mut lists, mut dims) = (<[Vec<usize>; 4]>::default(), vec![ty.bounds()[0], channels]);
        for size in &ty.bounds()[2..] {
            let kernel = kernel.min((size - 1) / dilation + 1);
            let padding = padding.min(kernel / 2);
            lists
                .iter_mut()
                .zip([kernel, stride, padding, dilation])
                .for_each(|(list, it)| list.push(it));
            dims.push((size + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1);
        }
        Ok((lists, ty.with_dims(dims.into_iter().map(|size| size as i64))))
    }

    fn conv(
        &mut self,
        x: ValueId,
        outputs: usize,
        groups: usize,
        geometry: Geometry,
    ) -> Result<ValueId> {
        let ([kernel, stride, padding, dilation], ty) = self.window(x, outputs, geometry)?;
        let weight =
            self.weight(&[vec![outputs, self.b.ty(x)?.bounds()[1] / groups], kernel].concat())?;
        let args =
            args![x, weight, None::<ValueId>, stride, padding, dilation, false, vec![0], groups];
        let y = self.b.call("convolution", args, ty)?;
        self.round(y)
    }

    /// A convolution that keeps the image's size.
    fn same(&mut self, x: ValueId, outputs: usize, reach: usize) -> Result<ValueId> {
        let sizes = self.b.ty(x)?.bounds().split_off(2);
        let reach = sizes
            .iter()
            .filter(|&&size| size > 1)
            .fold(reach, |reach, size| reach.min((size - 1) / 2));
        self.conv(x, outputs, 1, (2 * reach + 1, 1, 1, reach))
    }

    fn block(&mut self, x: ValueId, block: &Block) -> Result<ValueId> {
        let channels = self.b.ty(x)?.bounds()[1];
        let y = match *block {
            Block::Dense(outputs, geometry) => return self.conv(x, outputs, 1, geometry),
            Block::Depthwise(geometry) => return self.conv(x, channels, channels, geometry),
            Block::Max(geometry) => {
                let ([kernel, stride, padding, dilation], ty) =
                    self.window(x, channels, geometry)?;
                let results = vec![ty.clone(), ty.with_dtype(DType::I64)];
                self.b.call_many(
                    "max_pool2d_with_indices",
                    args![x, kernel, stride, padding, dilation],
                    results,
                )?[0]
            }
            Block::Average(size) => {
                let ([kernel, stride, ..], ty) = self.window(x, channels, (size, 2, 1, 0))?;
                self.b.call("avg_pool2d", args![x, kernel, stride], ty)?
            }
            Block::Residual(reach) => {
                let wide = self.same(x, 3 * channels, 0)?;
                let narrow = self.same(wide, channels, reach)?;
                self.b.add(x, narrow)?
            }
            Block::Branches(one, other) => {
                let parts = vec![self.same(x, 4, one)?, self.same(x, 3, other)?];
                let mut ty = self.b.ty(x)?;
                ty.dims[1] = 7.into();
                self.b.call("cat", args![parts, 1], ty)?
            }
            Block::Tanh => self.b.unary("tanh", x)?,
            Block::Margins(above, below) => {
                let (mut ty, rows) = (self.b.ty(x)?, self.b.ty(x)?.bounds()[2] as i64);
                let [above, below] = [above, below].map(|it| it.max(-(rows - 1) / 2));
                ty.dims[2] = (rows + above.max(0) + below.max(0)).into();
                let padded = self.b.call(
                    "constant_pad_nd",
                    args![x, vec![0, 0, above.max(0), below.max(0)]],
                    ty,
                )?;
                self.b.slice(padded, 2, -above.min(0), rows + above.max(0) + below)?
            }
            Block::Upsample(times) => {
                (2..4).try_fold(x, |x, axis| self.b.repeat_each(x, axis, &(times as i64).into()))?
            }
            Block::Transposed(size) => {
                let (mut ty, weight) =
                    (self.b.ty(x)?, self.weight(&[channels, channels, size, size])?);
                (2..4).for_each(|axis| ty.dims[axis] = ((ty.bounds()[axis] * size) as i64).into());
                let args = args![
                    x,
                    weight,
                    None::<ValueId>,
                    vec![size; 2],
                    vec![0; 2],
                    vec![1; 2],
                    true,
                    vec![0; 2],
                    1
                ];
                self.b.call("convolution", args, ty)?
            }
            Block::Excite => {
                let mean = self.block(x, &Block::Average(999))?;
                self.b.mul(x, mean)?
            }
        };
        self.round(y)
    }
}

pub(super) fn graph(shape: [usize; 4], blocks: &[Block], is_quantized: bool) -> Graph {
    let mut network = Network { b: Builder::new(), is_quantized };
    let x = network.b.input("x", TensorType::new(DType::F32, shape.map(|size| size as i64)));
    let x = network.round(x).unwrap();
    let y = blocks.iter().try_fold(x, |x, block| network.block(x, block)).unwrap();
    network.b.output("y", y);
    network.b.finish().unwrap()
}

pub(super) fn block() -> impl Strategy<Value = Block> {
    let geometry = || (1..6_usize, 1..4_usize, 1..3_usize, 0..3_usize);
    prop_oneof![
        3 => (1..24_usize, geometry()).prop_map(|(outputs, it)| Block::Dense(outputs, it)),
        1 => geometry().prop_map(Block::Depthwise),
        1 => geometry().prop_map(Block::Max),
        1 => prop_oneof![Just(2), Just(3), Just(99)].prop_map(Block::Average),
        2 => (0..3_usize).prop_map(Block::Residual),
        1 => (0..3_usize, 0..3_usize).prop_map(|(one, other)| Block::Branches(one, other)),
        1 => Just(Block::Tanh),
        2 => (-3..4_i64, -3..4_i64).prop_map(|(above, below)| Block::Margins(above, below)),
        1 => prop_oneof![Just(Block::Upsample(2)), Just(Block::Transposed(2)), Just(Block::Upsample(3))],
        1 => Just(Block::Excite),
    ]
}
