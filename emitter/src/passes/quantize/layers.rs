//! The layers that compute on integers, from the float calls that they stand for.

use arenite_runtime::DType;

use super::Quantizer;
use super::levels::Basis;
use super::rules::Wanted;
use super::sources::convert;
use crate::FloatReason::{self, FloatInput, FloatWeights, NoKernel};
use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Operand, Reduction, Weights};
use crate::graph::{Arg, Builder, Constant, Dim, TensorType, ValueId};
use crate::passes::channels::{Affine, inverse, reordered};
use crate::passes::layers::{self, Weighted, finish, image_of, image_type};
use crate::passes::matching::{is_one, maker, number};

/// Why a layer cannot be made of integers: that is the model's to change, or else an error.
enum Stop {
    Floats(FloatReason),
    Error(crate::Error),
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        Self::Error(error)
    }
}

impl From<FloatReason> for Stop {
    fn from(reason: FloatReason) -> Self {
        Self::Floats(reason)
    }
}

type Made<T = ValueId> = std::result::Result<T, Stop>;

/// The making of one layer.
struct Maker<'a, 'c> {
    stage: &'a Quantizer<'c>,
    b: &'a mut Builder,
    wanted: Wanted,
    /// With the float result's sizes.
    result: TensorType,
}

impl Quantizer<'_> {
    /// The integers for a call's result, or why it must be computed in floats.
    pub(super) fn layer(
        &mut self,
        b: &mut Builder,
        call: (&str, &[Arg]),
        (wanted, result): (Wanted, TensorType),
        depth: usize,
    ) -> Result<std::result::Result<(ValueId, Basis), FloatReason>> {
        // Quantizing keeps order, so it commutes with taking a maximum.
        let greatest_of = match call {
            ("aten::max_pool2d_with_indices" | "aten::amax", [Arg::Value(x), ..]) => {
                Some(self.levels(b, *x, wanted, depth)?)
            }
            _ => None,
        };
        let mut maker = Maker { stage: self, b, wanted, result: wanted.for_type(&result) };
        let made = match greatest_of {
            Some((levels, Basis::Integers)) => maker.greatest(call, levels),
            Some(_) => Err(FloatInput.into()),
            None => maker.make(call),
        };
        match made {
            Ok(levels) => Ok(Ok((levels, Basis::Integers))),
            Err(Stop::Floats(reason)) => Ok(Err(reason)),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}

impl Maker<'_, '_> {
    fn make(&mut self, call: (&str, &[Arg])) -> Made {
        let unscaled = |alpha: &Arg| is_one(self.b, alpha);
        match call {
            ("aten::convolution" | "aten::addmm", _) => self.weighted(call),
            ("aten::mm", [_, Arg::Value(right)])
                if self.stage.weights(self.b, *right, 1).is_some() =>
            {
                self.weighted(call)
            }
            ("aten::mm" | "aten::bmm", [left, right]) => self.matmul([left, right]),
            ("aten::add", [x, y, alpha]) if unscaled(alpha) => self.binary("add", [x, y]),
            ("aten::sub", [x, y, alpha]) if unscaled(alpha) => self.binary("sub", [x, y]),
            ("aten::mul", [x, y]) => self.binary("mul", [x, y]),
            ("aten::div", [x, y]) => self.binary("div", [x, y]),
            ("aten::maximum", [x, y]) => self.binary("maximum", [x, y]),
            ("aten::minimum", [x, y]) => self.binary("minimum", [x, y]),
            ("aten::where", args) => {
                let [x, slope] = prelu(self.b, args).ok_or(NoKernel)?;
                self.binary("prelu", [&x, &slope])
            }
            ("aten::mean" | "aten::avg_pool2d" | "aten::_adaptive_avg_pool2d", [x, ..]) => {
                self.average(call, x)
            }
            ("aten::upsample_bilinear2d", [x, _, align_corners, factors]) => {
                self.bilinear(x, align_corners, factors)
            }
            ("aten::_softmax" | "aten::_log_softmax", [x, dim, _]) => {
                self.softmax(x, dim.int().ok_or(NoKernel)?, call.0 == "aten::_log_softmax")
            }
            ("aten::native_layer_norm", [x, shape, weight, bias, epsilon]) => self.layer_norm(
                [x, weight, bias],
                shape.items().len(),
                number(self.b, epsilon).ok_or(NoKernel)?,
            ),
            ("aten::_native_batch_norm_legit_no_training", args) => self.batch_norm(args),
            _ => Err(NoKernel.into()),
        }
    }

    /// Integers, which may stand for their values by a table.
    fn operand(&self, arg: &Arg) -> Made<Operand> {
        let source = arg.value().and_then(|value| self.stage.sources.get(&value));
        Ok(source.and_then(|source| source.operand()).ok_or(FloatInput)?)
    }

    /// Integers that can be summed as they are.
    fn summable(&self, arg: &Arg) -> Made {
        let operand = self.operand(arg)?;
        Ok(operand.table.is_none().then_some(operand.value).ok_or(FloatInput)?)
    }

    /// A float constant that a kernel takes as it is.
    fn floats(&mut self, value: ValueId) -> Made {
        let values = self.stage.constant(self.b, value).ok_or(FloatInput)?;
        let constant = Constant::new(&self.b.ty(value)?.bounds(), &values)?;
        Ok(self.b.constant(constant))
    }

    /// The layer with the clamp that is wanted, if it has a kernel.
    fn served(&self, layer: Layer, ty: TensorType) -> Made<(Layer, TensorType)> {
        let layer = self.wanted.bounding(layer);
        Ok(self
            .stage
            .context
            .kernels
            .serve(self.b, &layer, &ty)
            .then_some((layer, ty))
            .ok_or(NoKernel)?)
    }

    fn add(&mut self, layer: Layer, ty: TensorType) -> Made {
        let (layer, ty) = self.served(layer, ty)?;
        Ok(self.b.layer(layer, ty)?)
    }

    /// For a kernel whose input and result have one dtype: if they differ, both are `i16`.
    fn in_one_dtype(
        &mut self,
        input: Operand,
        make: impl FnOnce(&mut Self, Operand) -> Made,
    ) -> Made {
        let ty = self.b.ty(input.value)?;
        if ty.dtype == self.wanted.dtype {
            return make(self, input);
        }
        let quantized = ty.quantized.filter(|_| input.table.is_none()).ok_or(NoKernel)?;
        let wide = convert(self.b, input.value, Wanted::new(DType::I16, quantized))?;
        self.result.dtype = DType::I16;
        let y = make(self, wide.into())?;
        Ok(convert(self.b, y, self.wanted)?)
    }

    fn weighted(&mut self, call: (&str, &[Arg])) -> Made {
        let weights_of = |value, axis| self.stage.weights(self.b, value, axis);
        let found = Weighted::of(self.b, call, &self.result, &weights_of);
        let is_quantized = |arg: &Arg| {
            [0, 1].iter().any(|&axis| arg.value().and_then(|it| weights_of(it, axis)).is_some())
        };
        self.convolve(found.ok_or(if call.1.iter().any(is_quantized) {
            NoKernel
        } else {
            FloatWeights
        })?)
    }

    fn convolve(&mut self, mut found: Weighted) -> Made {
        let input = self.summable(&found.input.into())?;
        found.bias = found.bias.map(|bias| self.floats(bias)).transpose()?;
        self.in_one_dtype(input.into(), |this, input| {
            let (layer, ty) = found.layer(this.b, input.value, &this.result)?;
            // Kernels take no scale or bias that is infinite in steps of the result.
            let (from, to) = (
                this.b.ty(input.value)?.quantized.map_or(1.0, |it| it.scale),
                this.wanted.quantized.scale,
            );
            let bias =
                layer.bias.and_then(|bias| this.stage.constant(this.b, bias)).unwrap_or_default();
            let scales =
                layer.weights().into_iter().flat_map(|it| &it.scales).map(|scale| from * scale);
            if !scales
                .chain(bias.into_iter().map(f64::from))
                .all(|it| ((it / to) as f32).is_finite())
            {
                return Err(NoKernel.into());
            }
            let served = this.served(layer, ty)?;
            Ok(finish(this.b, served, &this.result)?)
        })
    }

    /// Each channel is a depthwise convolution of one tap, whose weight is one.
    fn batch_norm(&mut self, args: &[Arg]) -> Made {
        let (affine, rank) = (Affine::of(self.b, args).ok_or(NoKernel)?, self.result.rank());
        let (input, channels) = (args[0].value().ok_or(NoKernel)?, affine.scale.len());
        let bias = affine.bias(self.b)?;
        if !(2..=4).contains(&rank) || channels == 0 {
            return Err(NoKernel.into());
        }
        let values = Constant::new(&[channels, 1, 1, 1], &vec![1_i8; channels])?;
        let conv =
            Conv::per_channel(Weights { values, scales: affine.scale, zero_points: Vec::new() });
        let input = self.summable(&input.into())?;
        self.in_one_dtype(input.into(), |this, input| {
            let dims = this.result.dims.iter().cloned().chain((rank == 2).then_some(1.into()));
            let (result, x) =
                (this.result.with_dims(dims.clone()), this.b.view(input.value, dims)?);
            let (layer, ty) = Weighted { kind: Kind::Conv(conv), input: x, bias: Some(bias) }
                .layer(this.b, x, &result)?;
            let served = this.served(layer, ty)?;
            let y = finish(this.b, served, &result)?;
            Ok(this.b.view(y, this.result.dims.clone())?)
        })
    }

    fn matmul(&mut self, factors: [&Arg; 2]) -> Made {
        let mut inputs = Vec::new();
        for factor in factors {
            let levels = self.summable(factor).map_err(|stop| match factor.value() {
                Some(value) if self.b.constant_of(value).is_some() => FloatWeights.into(),
                _ => stop,
            })?;
            inputs.push(self.b.at_least(levels, 3)?);
        }
        let ones = (self.result.rank()..3).map(|_| Dim::from(1));
        let ty = self.result.with_dims(ones.chain(self.result.dims.clone()));
        let y = self.add(Layer::new(Kind::MatMul, inputs), ty)?;
        Ok(self.b.view(y, self.result.dims.clone())?)
    }

    fn binary(&mut self, operation: &'static str, operands: [&Arg; 2]) -> Made {
        let mut inputs = Vec::new();
        for arg in operands {
            let constant =
                |this: &mut Self| this.floats(arg.value().ok_or(FloatInput)?).map(Operand::from);
            inputs.push(self.operand(arg).or_else(|_| constant(self))?);
        }
        self.add(Layer::new(Kind::Binary(operation), inputs), self.result.clone())
    }

    /// Makes a layer on the operand's pixels, whose result is `ty` with its channels second.
    fn on_image(&mut self, kind: Kind, mut input: Operand, ty: &TensorType) -> Made {
        input.value = image_of(self.b, input.value)?;
        let served = self.served(Layer::new(kind, [input]), image_type(ty))?;
        let y = finish(self.b, served, ty)?;
        Ok(self.b.view(y, self.result.dims.clone())?)
    }

    fn greatest(&mut self, call: (&str, &[Arg]), levels: ValueId) -> Made {
        // The clamp is done already.
        self.wanted.bounds = self.wanted.quantized.range;
        if let ("aten::amax", [_, rest @ ..]) = call {
            return Ok(self.b.call(
                "amax",
                [&[levels.into()], rest].concat(),
                self.result.clone(),
            )?);
        }
        let (pool, ty) = layers::pool(call, &self.b.ty(levels)?, &self.result).ok_or(NoKernel)?;
        self.on_image(Kind::Pool(pool), levels.into(), &ty)
    }

    fn average(&mut self, call: (&str, &[Arg]), x: &Arg) -> Made {
        let mut input = self.operand(x)?;
        let from = self.b.ty(input.value)?;
        if from.numel().is(0) {
            return Err(NoKernel.into());
        } else if let Some((pool, ty)) = layers::pool(call, &from, &self.result) {
            return self.on_image(Kind::Pool(pool), input, &ty);
        }
        // Any other mean is that of a column of pixels, once its dimensions are side by side.
        let ("aten::mean", [_, dims @ (Arg::None | Arg::List(_) | Arg::Scalar(_)), ..]) = call
        else {
            return Err(NoKernel.into());
        };
        let axes = from.axes(Some(dims).filter(|dims| dims.scalar().is_none()))?;
        let first = axes.iter().copied().min().unwrap_or(0);
        let (reduced, after): (Vec<_>, Vec<_>) =
            (first..from.rank()).partition(|it| axes.contains(it));
        let groups = [Vec::from_iter(0..first), reduced, after];
        let [outer, len, inner] =
            groups.each_ref().map(|axes| Dim::product(axes.iter().map(|&it| &from.dims[it])));
        let ty = self.result.with_dims([outer.clone(), 1.into(), 1.into(), inner.clone()]);
        let ordered = self.b.permute(input.value, &groups.concat())?;
        input.value = self.b.view(ordered, [outer, len, 1.into(), inner])?;
        let mean = Reduction::Average { counts_padding: false, divisor: None };
        let pool = layers::adaptive(mean, &self.b.ty(input.value)?, &ty);
        let y = self.add(Layer::new(Kind::Pool(pool), [input]), ty)?;
        Ok(self.b.view(y, self.result.dims.clone())?)
    }

    fn bilinear(&mut self, x: &Arg, align_corners: &Arg, factors: &Arg) -> Made {
        let (input, align_corners) = (self.operand(x)?, align_corners.int().ok_or(NoKernel)? != 0);
        let from = self.b.ty(input.value)?;
        let step = |axis: usize| {
            let (from, to) =
                (from.dims.get(2 + axis)?.fixed()?, self.result.dims.get(2 + axis)?.fixed()?);
            Some(match factors.items().get(axis).and_then(|factor| number(self.b, factor)) {
                _ if from == to => 1.0,
                _ if align_corners => (from - 1) as f64 / (to - 1).max(1) as f64,
                Some(factor) if factor > 0.0 => factor.recip(),
                _ => from as f64 / to as f64,
            })
        };
        let steps = step(0).zip(step(1)).ok_or(NoKernel)?.into();
        self.on_image(Kind::Bilinear { align_corners, steps }, input, &self.result.clone())
    }

    fn softmax(&mut self, x: &Arg, dim: i64, log: bool) -> Made {
        let axis = self.result.axis(dim)?;
        let mut order: Vec<_> = (0..self.result.rank()).collect();
        order.sort_by_key(|&other| other == axis);
        self.in_one_dtype(self.operand(x)?, |this, mut input| {
            input.value = this.b.permute(input.value, &order)?;
            let y = this
                .add(Layer::new(Kind::Softmax { log }, [input]), reordered(&this.result, &order))?;
            Ok(this.b.permute(y, &inverse(&order))?)
        })
    }

    fn layer_norm(
        &mut self,
        [x, weight, bias]: [&Arg; 3],
        dimensions: usize,
        epsilon: f64,
    ) -> Made {
        let [weight, bias] =
            [weight, bias].map(|arg| arg.value().map(|value| self.floats(value)).transpose());
        let (weight, bias) = (weight?.map(Operand::from), bias?);
        let (outer, inner) =
            self.result.dims.split_at(self.result.rank().saturating_sub(dimensions));
        let rows = [Dim::product(outer), Dim::product(inner)];
        self.in_one_dtype(self.operand(x)?, |this, mut input| {
            input.value = this.b.view(input.value, rows.clone())?;
            let layer = Layer::new(Kind::LayerNorm { epsilon }, [input].into_iter().chain(weight));
            let y = this.add(Layer { bias, ..layer }, this.result.with_dims(rows))?;
            Ok(this.b.view(y, this.result.dims.clone())?)
        })
    }
}

/// The `x` and the `slope` of `where(x > 0, x, x × slope)`.
fn prelu(b: &Builder, args: &[Arg]) -> Option<[Arg; 2]> {
    let [condition, x, other] = args else { return None };
    let ("aten::gt", [tested, zero]) = maker(b, condition.value()?)? else { return None };
    let ("aten::mul", [left, right]) = maker(b, other.value()?)? else { return None };
    let slope = if left == x { right } else { (right == x).then_some(left)? };
    (tested == x && number(b, zero) == Some(0.0)).then(|| [x.clone(), slope.clone()])
}
