//! Random networks of convolutions, pooling, linear layers and attention, in floats or quantized.
//!
//! Every value has four dimensions, of which the first and the third may be dynamic. A quantized
//! network has scales that are powers of two, so that no target rounds to another level.

use arenite::emitter::{Arg, Builder, Constant, Dim, Graph, TensorType, ValueId, args};
use arenite::runtime::DType;

use crate::common::random::Random;
use crate::plans::Result;

/// A network whose inputs are an image and a flag for its conds, and that image's type.
pub(crate) fn network(seed: u64) -> (Graph, TensorType) {
    let mut random = Random(seed);
    let mut net = Network { is_quantized: random.below(3) == 0, random, grid: (0.0625, 0) };
    let mut dims = [&[1, 1, 2, 3][..], &[1, 3, 4, 8, 17], &[1, 2, 5, 8], &[1, 3, 4, 9]]
        .map(|sizes| Dim::from(net.pick(sizes)));
    for (axis, range) in [(0, 1..=3), (2, 2..=7)] {
        if net.one_in(5) {
            dims[axis] = Dim::dynamic(&format!("s{axis}"), range);
        }
    }
    let (mut b, image) = (Builder::new(), floats(dims));
    let inputs = [b.input("x", image.clone()), b.input("flag", TensorType::scalar(DType::F32))];
    net.build(&mut b, inputs).unwrap();
    (b.finish().unwrap(), image)
}

fn floats(dims: impl IntoIterator<Item = impl Into<Dim>>) -> TensorType {
    TensorType::new(DType::F32, dims)
}

fn dims(b: &Builder, x: ValueId) -> [Dim; 4] {
    b.ty(x).unwrap().dims().to_vec().try_into().unwrap()
}

fn permute(b: &mut Builder, x: ValueId, order: &[usize]) -> Result<ValueId> {
    let ty = b.ty(x)?;
    let permuted = order.iter().map(|&axis| ty.dims()[axis].clone());
    b.call("permute_copy", args![x, order], floats(permuted))
}

/// How a kernel moves along one dimension.
#[derive(Clone, Copy, Debug)]
struct Window {
    kernel: i64,
    stride: i64,
    padding: i64,
    dilation: i64,
}

impl Window {
    fn reach(self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    fn outputs(self, size: &Dim, ceil_mode: bool) -> Dim {
        let outputs = |size: i64| {
            let slack = if ceil_mode { self.stride - 1 } else { 0 };
            let last = (size + 2 * self.padding - self.reach() + slack) / self.stride;
            last + i64::from(!ceil_mode || last * self.stride < size + self.padding)
        };
        match size.fixed() {
            Some(size) => outputs(size).into(),
            None if self.stride == 1 => size.clone() + (2 * self.padding - self.reach() + 1),
            None => {
                let range = outputs(*size.range().start())..=outputs(*size.range().end());
                Dim::dynamic(&format!("{self:?} {ceil_mode} over {size:?}"), range)
            }
        }
    }

    /// The lists of kernel sizes, strides, paddings and dilations.
    fn lists(windows: &[Self]) -> [Vec<i64>; 4] {
        let each = |part: fn(&Self) -> i64| windows.iter().map(part).collect();
        [each(|it| it.kernel), each(|it| it.stride), each(|it| it.padding), each(|it| it.dilation)]
    }
}

struct Network {
    random: Random,
    is_quantized: bool,
    /// The scale and the zero point that were last used.
    grid: (f64, i64),
}

impl Network {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())].clone()
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    fn fork(&mut self) -> Self {
        Self { random: Random(self.random.below(usize::MAX) as u64), ..*self }
    }

    fn build(&mut self, b: &mut Builder, [x, flag]: [ValueId; 2]) -> Result<()> {
        let mut values = vec![self.observe(b, x)?];
        for _ in 0..2 + self.random.below(7) {
            let x = values[values.len().saturating_sub(self.pick(&[1, 1, 1, 2]))];
            let y = self.step(b, x, &values, flag)?;
            let y = if self.one_in(3) { self.activation(b, y)? } else { y };
            values.push(self.observe(b, y)?);
        }
        b.output("last", values[values.len() - 1]);
        if self.one_in(2) {
            b.output("any", self.pick(&values));
        }
        Ok(())
    }

    fn step(
        &mut self,
        b: &mut Builder,
        x: ValueId,
        earlier: &[ValueId],
        flag: ValueId,
    ) -> Result<ValueId> {
        let most: i64 = dims(b, x).iter().map(|size| *size.range().end()).product();
        let mut alike = earlier.to_vec();
        alike.retain(|&other| dims(b, other) == dims(b, x));
        let other = self.pick(&alike);
        match self.random.below(20) {
            _ if most > 4000 => self.average(b, x),
            0..=3 => self.convolution(b, x),
            4 => {
                let [batch, channels, height, width] = dims(b, x);
                let line = b.view(x, [batch.clone(), channels, height * width])?;
                let y = self.convolution(b, line)?;
                let sizes = b.ty(y)?.dims().to_vec();
                b.view(y, [batch, sizes[1].clone(), sizes[2].clone(), 1.into()])
            }
            5 | 6 => self.pool(b, x),
            7 => self.average(b, x),
            8 | 9 => self.rearrange(b, [x, other]),
            10 | 11 => self.combine(b, [x, other]),
            12 | 13 => self.linear(b, x),
            14 => self.residual(b, [x, other]),
            15 => self.control(b, [x, other], flag),
            16 if dims(b, x).iter().all(|size| size.fixed().is_some()) => {
                let shape = dims(b, x).map(|size| *size.range().end());
                let state = b.weight(&format!("state {}", earlier.len()), self.numbers(&shape, 1));
                b.assign(state, self.pick(&[x, other]))?;
                self.residual(b, [state, x])
            }
            _ if self.is_quantized => b.pointwise("add", args![x, other]),
            17 => self.batch_norm(b, x),
            _ => self.attention(b, [x, other]),
        }
    }

    /// Multiples of 1/64 up to one, over the power of two that is nearest the root of `terms`.
    fn numbers(&mut self, shape: &[i64], terms: i64) -> Constant {
        let shape: Vec<_> = shape.iter().map(|&size| size as usize).collect();
        let unit = 1.0 / (64 << (terms.ilog2() / 2)) as f32;
        let number = |_| (self.random.below(129) as f32 - 64.0) * unit;
        Constant::new(&shape, &Vec::from_iter((0..shape.iter().product()).map(number))).unwrap()
    }

    fn constant(&mut self, b: &mut Builder, shape: &[i64]) -> ValueId {
        b.constant(self.numbers(shape, 1))
    }

    fn weight(&mut self, b: &mut Builder, shape: &[i64]) -> Result<ValueId> {
        let terms: i64 = shape[1..].iter().product();
        if !self.is_quantized {
            return Ok(b.constant(self.numbers(shape, terms)));
        }
        let sizes: Vec<_> = shape.iter().map(|&size| size as usize).collect();
        let levels: Vec<_> = (0..shape[0] * terms).map(|_| self.random.below(256) as i8).collect();
        let levels = b.constant(Constant::new(&sizes, &levels)?);
        let (scale, ty) = (1.0 / f64::from(128 << (terms.ilog2() / 2)), floats(shape.to_vec()));
        let zero_point = i64::from(self.one_in(12));
        if self.one_in(3) {
            let args = args![levels, scale, zero_point, -128, 127, 1];
            return b.call("quantized_decomposed::dequantize_per_tensor", args, ty);
        }
        let axis = usize::from(self.one_in(12));
        let scales: Vec<_> = (0..sizes[axis]).map(|_| scale / self.pick(&[1.0, 2.0])).collect();
        let scales = b.constant(Constant::new(&[sizes[axis]], &scales)?);
        let points = b.constant(Constant::new(&[sizes[axis]], &vec![zero_point; sizes[axis]])?);
        let args = args![levels, scales, points, axis, -128, 127, 1];
        b.call("quantized_decomposed::dequantize_per_channel", args, ty)
    }

    /// Quantizes and dequantizes, if the network is quantized.
    fn observe(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        if !self.is_quantized {
            return Ok(x);
        } else if self.one_in(2) {
            self.grid = (self.pick(&[0.125, 0.0625, 0.03125]), self.pick(&[-128, -77, 0, 5, 100]));
        }
        let (dtype, code, shift, min, max) = match self.random.below(12) {
            0 => (DType::U8, 0, 128, 0, 255),
            1 => (DType::I8, 1, 0, -127, 110),
            _ => (DType::I8, 1, 0, -128, 127),
        };
        let (ty, (scale, zero_point)) = (b.ty(x)?, self.grid);
        let args =
            |x: ValueId| args![x, scale, zero_point.max(min - shift) + shift, min, max, code];
        let levels = TensorType::new(dtype, ty.dims().to_vec());
        let levels = b.call("quantized_decomposed::quantize_per_tensor", args(x), levels)?;
        b.call("quantized_decomposed::dequantize_per_tensor", args(levels), ty)
    }

    fn activation(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        match self.random.below(if self.is_quantized { 3 } else { 8 }) {
            0 => b.pointwise("relu", args![x]),
            1 => b.pointwise("hardtanh", args![x, self.pick(&[-0.75, 0.25]), 1.5]),
            2 => b.pointwise("clamp", args![x, Arg::None, 0.5]),
            3 => b.pointwise(self.pick(&["tanh", "gelu", "sigmoid"]), args![x]),
            4 => b.pointwise(self.pick(&["leaky_relu", "elu", "abs"]), args![x]),
            5 => {
                let gate = b.pointwise("sigmoid", args![x])?;
                b.pointwise("mul", args![gate, x])
            }
            6 => {
                let shifted = b.pointwise("add", args![x, 3])?;
                let gate = b.pointwise("clamp", args![shifted, 0, 6])?;
                let gated = b.pointwise("mul", args![x, gate])?;
                b.pointwise("div", args![gated, 6])
            }
            _ => {
                let first = self.activation(b, x)?;
                self.activation(b, first)
            }
        }
    }

    /// One that fits `size`. Pooling may be padded by only half its kernel.
    fn window(&mut self, size: &Dim, is_pooling: bool) -> Window {
        loop {
            let (kernel, stride) = (self.pick(&[1, 2, 3, 3, 4]), self.pick(&[1, 1, 2, 3]));
            let padding = self.random.below(if is_pooling { kernel as usize / 2 + 1 } else { 4 });
            let dilation = self.pick(&[1, 1, 2]);
            let window = Window { kernel, stride, padding: padding as i64, dilation };
            if window.reach()
                <= size.range().start() + if is_pooling { 0 } else { 2 * window.padding }
                || dilation == 1 && kernel <= size.range().start() + 2 * window.padding
            {
                return window;
            }
        }
    }

    fn convolution(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let mut sizes = b.ty(x)?.dims().to_vec();
        let inputs = *sizes[1].range().end();
        let mut windows: Vec<_> = sizes[2..].iter().map(|size| self.window(size, false)).collect();
        let (groups, outputs) = match self.random.below(8) {
            0 | 1 => (inputs, inputs),
            2 => (inputs, 2 * inputs),
            _ => (1, self.pick(&[1, 2, 4, 8, 16, 19])),
        };
        let is_transposed = groups == 1 && self.one_in(6);
        let is_common = self.one_in(4);
        for (size, window) in sizes[2..].iter_mut().zip(&mut windows) {
            if is_transposed {
                let stride = window.stride;
                *window = Window { kernel: stride, stride, padding: 0, dilation: 1 };
                *size = size.clone() * stride;
                continue;
            } else if is_common {
                *window =
                    Window { kernel: 3, stride: 1, padding: window.padding.max(1), dilation: 1 };
            }
            *size = window.outputs(size, false);
        }
        sizes[1] = outputs.into();
        let [kernel, stride, padding, dilation] = Window::lists(&windows);
        let channels = if is_transposed { [inputs, outputs] } else { [outputs, inputs / groups] };
        let weight = self.weight(b, &[&channels[..], &kernel].concat())?;
        let bias = (!self.one_in(3)).then(|| self.constant(b, &[outputs]));
        let args =
            args![x, weight, bias, stride, padding, dilation, is_transposed, vec![0], groups];
        let y = b.call("convolution", args, floats(sizes))?;
        if !self.is_quantized && self.one_in(3) { self.batch_norm(b, y) } else { Ok(y) }
    }

    fn batch_norm(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let ty = b.ty(x)?;
        let [weight, bias, mean, root] =
            [(); 4].map(|()| self.constant(b, &[*ty.dims()[1].range().end()]));
        let args = args![x, weight, bias, mean, b.pointwise("exp", args![root])?, 0.1, 1e-5];
        let results = vec![ty, floats([0]), floats([0])];
        Ok(b.call_many("_native_batch_norm_legit_no_training", args, results)?[0])
    }

    fn pool(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let (mut sizes, is_max, ceil_mode) = (dims(b, x), self.one_in(2), self.one_in(2));
        let windows = [2, 3].map(|axis| {
            let window = self.window(&sizes[axis], true);
            let window = if is_max { window } else { Window { dilation: 1, ..window } };
            sizes[axis] = window.outputs(&sizes[axis], ceil_mode);
            window
        });
        let [kernel, stride, padding, dilation] = Window::lists(&windows);
        if is_max {
            let results = vec![floats(sizes.clone()), TensorType::new(DType::I64, sizes)];
            let args = args![x, kernel, stride, padding, dilation, ceil_mode];
            return Ok(b.call_many("max_pool2d_with_indices", args, results)?[0]);
        }
        let divisor = self.one_in(5).then_some(4);
        let args = args![x, kernel, stride, padding, ceil_mode, self.one_in(2), divisor];
        b.call("avg_pool2d", args, floats(sizes))
    }

    fn average(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let [batch, channels, ..] = dims(b, x);
        let image = |height: i64, width: i64| [batch, channels, height.into(), width.into()];
        if self.one_in(2) {
            return b.call("mean.out", args![x, vec![-1, 2], true], floats(image(1, 1)));
        }
        let (height, width) = (self.pick(&[1, 2, 4]), self.pick(&[1, 2, 3]));
        b.call("_adaptive_avg_pool2d", args![x, vec![height, width]], floats(image(height, width)))
    }

    fn rearrange(&mut self, b: &mut Builder, [x, other]: [ValueId; 2]) -> Result<ValueId> {
        let ([batch, channels, height, width], axis) = (dims(b, x), 1 + self.random.below(3));
        match (self.random.below(5), dims(b, x)[axis].fixed()) {
            (0, Some(size @ 2..)) => b.slice(x, axis as i64 - 4, size / 2, size),
            (1, _) => permute(b, x, &[0, 3, 2, 1]),
            // Tokens become an image, as in a vision transformer.
            (2, _) => {
                let tokens =
                    b.view(x, [batch.clone(), channels.clone() * height.clone(), width.clone()])?;
                let planes = permute(b, tokens, &[0, 2, 1])?;
                match height.fixed() {
                    Some(_) => b.view(planes, [batch, width, 1.into(), channels * height]),
                    None => b.view(planes, [batch, width, height, channels]),
                }
            }
            (3, _) => {
                let (down, across) = (self.pick(&[1, 2, 3]), self.pick(&[1, 2]));
                let args = args![x, Arg::None, vec![down as f64, across as f64]];
                let larger = floats([batch, channels, height * down, width * across]);
                b.call("upsample_nearest2d", args, larger)
            }
            _ => b.cat(&[other, x], axis as i64),
        }
    }

    fn combine(&mut self, b: &mut Builder, [x, other]: [ValueId; 2]) -> Result<ValueId> {
        let [batch, channels, _, width] = dims(b, x);
        let other = match self.random.below(5) {
            0 => self.constant(b, &[*channels.range().end(), 1, 1]),
            1 => self.constant(b, &[*width.range().end()]),
            2 if !self.is_quantized => {
                let pixel = floats([batch, channels, 1.into(), 1.into()]);
                b.call("mean.out", args![other, vec![2, 3], true], pixel)?
            }
            _ => other,
        };
        let operands = self.pick(&[args![x, other], args![other, x]]);
        b.pointwise(self.pick(&["add", "add", "sub", "mul", "maximum"]), operands)
    }

    /// Along the last dimension, and perhaps twice with one weight.
    fn linear(&mut self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let [batch, channels, height, width] = dims(b, x);
        let (rows, inputs) =
            (batch.clone() * channels.clone() * height.clone(), *width.range().end());
        let outputs = self.pick(&[1, 5, 18, inputs, inputs]);
        let weight = self.weight(b, &[outputs, inputs])?;
        let (matrix, mut y) = (permute(b, weight, &[1, 0])?, b.view(x, [rows.clone(), width])?);
        let result = floats([rows, outputs.into()]);
        for is_second in [false, true] {
            if is_second && (outputs != inputs || self.one_in(2)) {
                break;
            } else if is_second {
                y = self.observe(b, y)?;
            }
            y = match self.pick(&[&[][..], &[outputs], &[outputs], &[1, outputs], &[1]]) {
                [] => b.call("mm", args![y, matrix], result.clone())?,
                bias => {
                    let args = args![self.constant(b, bias), y, matrix];
                    b.call("addmm", args, result.clone())?
                }
            };
            if !self.is_quantized && self.one_in(4) {
                y = self.batch_norm(b, y)?;
            }
        }
        b.view(y, [batch, channels, height, outputs.into()])
    }

    /// Keeps the type of its operands.
    fn residual(&mut self, b: &mut Builder, [x, skip]: [ValueId; 2]) -> Result<ValueId> {
        let (channels, kernel) = (*dims(b, x)[1].range().end(), self.pick(&[1, 3]));
        let groups = self.pick(&[1, 1, channels]);
        let weight = self.weight(b, &[channels, channels / groups, kernel, kernel])?;
        let args =
            args![x, weight, Arg::None, vec![1], vec![kernel / 2], vec![1], false, vec![0], groups];
        let y = b.call("convolution", args, b.ty(x)?)?;
        let y = if self.one_in(3) { self.activation(b, y)? } else { y };
        let args = args![self.observe(b, y)?, skip];
        let sum = b.pointwise("add", args)?;
        let sum = self.activation(b, sum)?;
        self.observe(b, sum)
    }

    fn control(&mut self, b: &mut Builder, both: [ValueId; 2], flag: ValueId) -> Result<ValueId> {
        let (mut first, mut second, [x, other]) = (self.fork(), self.fork(), both);
        let results = if self.one_in(2) {
            b.cond(
                flag,
                |b| Ok(vec![first.residual(b, both)?]),
                |b| {
                    Ok(vec![if self.one_in(2) { other } else { second.residual(b, [other, x])? }])
                },
            )?
        } else {
            let trips = self.pick(&[2, 5]);
            let rows = self.constant(b, &[trips, 1]);
            b.scan(&[x], &[rows], |b, carry, row| {
                let skip = b.pointwise("mul", args![other, row[0]])?;
                let y = first.residual(b, [carry[0], skip])?;
                Ok(vec![b.pointwise("hardtanh", args![y])?])
            })?
        };
        Ok(results[0])
    }

    /// The second dimension is the heads, or else the third is.
    fn attention(&mut self, b: &mut Builder, [x, other]: [ValueId; 2]) -> Result<ValueId> {
        let swaps = self.one_in(2);
        let mut operands = [x, other, self.pick(&[x, other])];
        for operand in &mut operands {
            if swaps {
                *operand = permute(b, *operand, &[0, 2, 1, 3])?;
            }
            if self.one_in(3) {
                *operand = b.pointwise("mul", args![*operand, self.pick(&[0.5, -0.25])])?;
            }
        }
        let [query, key, value] = operands;
        let [batch, heads, length, width] = dims(b, query);
        let product = |b: &mut Builder, left, right, [depth, columns]: [&Dim; 2]| {
            let all = batch.clone() * heads.clone();
            let flat = |rows: &Dim, columns: &Dim| [&all, rows, columns].map(Dim::clone);
            let args =
                args![b.view(left, flat(&length, depth))?, b.view(right, flat(depth, columns))?];
            let y = b.call("bmm", args, floats(flat(&length, columns)))?;
            b.view(y, [&batch, &heads, &length, columns].map(Dim::clone))
        };
        let key = permute(b, key, &[0, 1, 3, 2])?;
        let scores = product(b, query, key, [&width, &length])?;
        let mut scores = b.pointwise("div", args![scores, self.pick(&[1.0, 3.0, -2.0])])?;
        if let Some(keys) = length.fixed().filter(|_| !self.one_in(3)) {
            let shape = self.pick(&[vec![keys], vec![keys, keys], vec![keys, 1]]);
            let hidden = self.constant(b, &shape);
            let hidden = b.pointwise_to(DType::Bool, "gt", args![hidden, 0.5])?;
            let low = self.pick(&[f32::MIN, f32::NEG_INFINITY, -2.0]);
            let [low, zero] =
                [low, 0.0].map(|bias| b.constant(Constant::new(&[], &[bias]).unwrap()));
            let mask = b.pointwise_to(DType::F32, "where", args![hidden, low, zero])?;
            scores = b.pointwise("add", args![scores, mask])?;
        }
        let weights = b.call("_softmax", args![scores, -1, false], b.ty(scores)?)?;
        let y = product(b, weights, value, [&length, &width])?;
        // A query that sees no key gives NaN.
        let is_lost = b.pointwise_to(DType::Bool, "ne", args![y, y])?;
        let mark = b.constant(Constant::new(&[], &[0.75_f32])?);
        let y = b.pointwise_to(DType::F32, "where", args![is_lost, mark, y])?;
        if swaps { permute(b, y, &[0, 2, 1, 3]) } else { Ok(y) }
    }
}
