//! Resizing the spatial dimensions of images.
//!
//! Coordinates are computed in the same precision and order as in PyTorch, since one rounding the
//! other way picks another pixel.

use super::engine::{
    CHUNK, Elements, Float, Result, Taps, cubic, cubic_weights, expect_rank, expect_size, greater,
    lesser, remap, require, to_size,
};
use crate::{Call, DType, Element, KernelError, Operator, Shape, TensorMut};

macro_rules! nearest {
    ($name:literal, $dims:literal, $offset:literal) => {
        Operator::new(
            concat!(
                "aten::",
                $name,
                ".vec_out(Tensor input, int[]? output_size, ",
                "float[]? scale_factors, out Tensor out)"
            ),
            |call| nearest(call, $dims, $offset),
        )
    };
}

macro_rules! smooth {
    ($name:literal, $dims:literal, $taps:ident) => {
        Operator::new(
            concat!(
                "aten::",
                $name,
                ".vec_out(Tensor input, int[]? output_size, bool align_corners, ",
                "float[]? scale_factors, out Tensor out)"
            ),
            |call| {
                with_float!(call.tensor(0)?.dtype(), F => interpolate(call, $dims, Axis::$taps::<F>))
            },
        )
    };
}

operators! {
    UPSAMPLE_NEAREST1D = nearest!("upsample_nearest1d", 1, 0.0).not_in_stock();
    UPSAMPLE_NEAREST2D = nearest!("upsample_nearest2d", 2, 0.0);
    UPSAMPLE_NEAREST3D = nearest!("upsample_nearest3d", 3, 0.0).not_in_stock();
    UPSAMPLE_NEAREST_EXACT1D = nearest!("_upsample_nearest_exact1d", 1, 0.5).not_in_stock();
    UPSAMPLE_NEAREST_EXACT2D = nearest!("_upsample_nearest_exact2d", 2, 0.5).not_in_stock();
    UPSAMPLE_NEAREST_EXACT3D = nearest!("_upsample_nearest_exact3d", 3, 0.5).not_in_stock();

    UPSAMPLE_LINEAR1D = smooth!("upsample_linear1d", 1, linear).not_in_stock();
    UPSAMPLE_BILINEAR2D = smooth!("upsample_bilinear2d", 2, linear);
    UPSAMPLE_TRILINEAR3D = smooth!("upsample_trilinear3d", 3, linear).not_in_stock();
    UPSAMPLE_BICUBIC2D = smooth!("upsample_bicubic2d", 2, cubic).not_in_stock();

    UPSAMPLE_BILINEAR2D_AA = Operator::new(
        "aten::_upsample_bilinear2d_aa.out(Tensor self, int[] output_size, bool align_corners, \
         float? scales_h=None, float? scales_w=None, out Tensor out)",
        |call| {
            with_float!(call.tensor(0)?.dtype(), F => {
                antialias::<F>(call, 1.0, |x| (1.0 - x.abs()).max(0.0))
            })
        },
    );
    UPSAMPLE_BICUBIC2D_AA = Operator::new(
        "aten::_upsample_bicubic2d_aa.out(Tensor self, int[] output_size, bool align_corners, \
         float? scales_h=None, float? scales_w=None, out Tensor out)",
        |call| {
            with_float!(call.tensor(0)?.dtype(), F => antialias::<F>(call, 2.0, |x| cubic(x, -0.5)))
        },
    );
}

/// One dimension, before and after.
#[derive(Clone, Copy, Default)]
struct Axis {
    from: usize,
    to: usize,
    factor: Option<f64>,
    align_corners: bool,
}

impl Axis {
    /// The input's pixels for each of the output's.
    fn step<F: Float>(self) -> F {
        match self.factor {
            _ if self.align_corners && self.to == 1 => F::default(),
            _ if self.align_corners => F::from_count(self.from - 1) / F::from_count(self.to - 1),
            Some(factor) if factor > 0.0 => F::from_f64(1.0 / factor),
            _ => F::from_count(self.from) / F::from_count(self.to),
        }
    }

    /// Where output pixel `i` lies in the input.
    fn source<F: Float>(self, i: usize) -> F {
        let half = F::from_f64(if self.align_corners { 0.0 } else { 0.5 });
        self.step::<F>() * (F::from_count(i) + half) - half
    }

    /// The pixel at or before a point, and how far past it the point lies.
    fn split<F: Float>(self, point: F) -> (i64, F) {
        let pixel = point.floor().cast::<i64>().clamp(-1, self.from as i64 - 1);
        (pixel, lesser(point - pixel.cast(), F::ONE))
    }

    fn clamp(self, pixel: i64) -> usize {
        pixel.clamp(0, self.from as i64 - 1) as usize
    }

    fn linear<F: Float>(self, i: usize) -> [(usize, F); 2] {
        if self.from == self.to {
            return [(i, F::ONE), (i, F::default())];
        }
        let (pixel, fraction) = self.split(greater(self.source(i), F::default()));
        [(self.clamp(pixel), F::ONE - fraction), (self.clamp(pixel + 1), fraction)]
    }

    fn cubic<F: Float>(self, i: usize) -> [(usize, F); 4] {
        let (pixel, fraction) = self.split(self.source(i));
        let weights = cubic_weights(fraction);
        core::array::from_fn(|tap| (self.clamp(pixel + tap as i64 - 1), weights[tap]))
    }

    /// The pixels under a `filter` of this `radius`, which is widened where the image shrinks.
    fn window<F: Float>(
        self,
        i: usize,
        radius: F,
        filter: fn(F) -> F,
    ) -> impl Iterator<Item = (usize, F)> + Clone {
        let (half, step) =
            (F::from_f64(0.5), if self.from == self.to { F::ONE } else { self.step() });
        let (centre, width) = (step * (F::from_count(i) + half), greater(step, F::ONE));
        let edge = |at: F| (at + half).cast::<i64>().clamp(0, self.from as i64) as usize;
        let taps = (edge(centre - radius * width)..edge(centre + radius * width))
            .map(move |at| (at, filter((F::from_count(at) - centre + half) / width)));
        let total = taps.clone().fold(F::default(), |total, (_, weight)| total + weight);
        taps.map(move |(at, weight)| {
            (at, if total == F::default() { weight } else { weight / total })
        })
    }
}

/// The dimensions after the batch and the channels.
struct Resize {
    axes: [Axis; 3],
    shape: Shape,
}

impl Resize {
    /// Argument 1 has the sizes, and otherwise they follow from the factors.
    fn new(
        call: &Call<'_>,
        dims: usize,
        factors: [Option<f64>; 3],
        align_corners: bool,
    ) -> Result<Self> {
        let (mut shape, sizes) = (call.tensor(0)?.shape(), call.optional(1, Call::ints)?);
        expect_rank(dims + 2, shape.len())?;
        expect_size(dims, sizes.map_or(dims, |sizes| sizes.len()))?;
        let mut axes = [Axis::default(); 3];
        for (nth, (size, factor)) in shape[2..].iter_mut().zip(factors).enumerate() {
            let scaled = factor.map(|factor| (*size as f64 * factor) as i64);
            let missing =
                KernelError::Invalid("there must be a size or a factor for each dimension");
            let to = to_size(sizes.map(|sizes| sizes[nth]).or(scaled).ok_or(missing)?)?;
            require(*size > 0 && to > 0, "an image may not be empty")?;
            axes[nth] = Axis { from: core::mem::replace(size, to), to, factor, align_corners };
        }
        Ok(Self { axes, shape })
    }
}

fn factors(call: &Call<'_>, position: usize) -> Result<[Option<f64>; 3]> {
    let mut factors = call.optional(position, Call::floats)?.into_iter().flatten();
    Ok(core::array::from_fn(|_| factors.next()))
}

/// Output pixel `i` takes the input's at `i + offset` steps.
fn nearest(call: &Call<'_>, dims: usize, offset: f64) -> Result {
    let (input, Resize { axes, shape }) =
        (call.tensor(0)?, Resize::new(call, dims, factors(call, 2)?, false)?);
    // PyTorch's kernel for small images ignores a factor that the sizes round to one or two.
    let by_sizes = offset == 0.0 && dims == 2 && shape[2].saturating_add(shape[3]) <= 128;
    let source = |axis: usize, i: usize| match axis.checked_sub(2).map(|nth| axes[nth]) {
        None => i,
        Some(Axis { from, to, .. }) if by_sizes && (to == from || to == 2 * from) => {
            i / (to / from)
        }
        Some(axis) => {
            axis.clamp(((i as f64 + offset) * f64::from(axis.step::<f32>())) as f32 as i64)
        }
    };
    remap((Elements::of(&input)?, &input.shape()), (call.output(3, &shape)?, &shape), &source)
}

/// Makes the image in strips, so that the taps of a strip's columns are found once.
fn interpolate<F: Float, const N: usize>(
    call: &Call<'_>,
    dims: usize,
    taps: fn(Axis, usize) -> [(usize, F); N],
) -> Result {
    const STRIP: usize = CHUNK / 4;

    let Resize { axes, shape } = Resize::new(call, dims, factors(call, 3)?, call.bool(2)?)?;
    let (input, mut out) = (Elements::of(&call.tensor(0)?)?, call.output(4, &shape)?);
    let (outer, last) = (&axes[..dims - 1], axes[dims - 1]);
    let (rows, buffer) = (crate::shape::numel(&shape[2..dims + 1]), &mut [F::default(); STRIP]);
    if out.numel() == 0 {
        return Ok(());
    }
    let (planes, plane_rows) =
        (shape[0] * shape[1], outer.iter().map(|axis| axis.from).product::<usize>());
    for first in (0..last.to).step_by(STRIP) {
        let columns: [_; STRIP] =
            core::array::from_fn(|i| taps(last, (first + i).min(last.to - 1)));
        let sums = &mut buffer[..STRIP.min(last.to - first)];
        for row in 0..rows {
            let (mut lines, mut inner) = (Taps::<F, 4>::one(0), rows);
            for &axis in outer {
                inner /= axis.to;
                lines =
                    lines.then(axis.from, &Taps::<F, N>::new(taps(axis, row / inner % axis.to)));
            }
            for plane in 0..planes {
                sums.fill(F::default());
                for (line, weight) in lines.iter() {
                    add_line(
                        sums,
                        weight,
                        input.skip((plane * plane_rows + line) * last.from),
                        &columns,
                    );
                }
                write_pixels(&mut out, (plane * rows + row) * last.to + first, sums);
            }
        }
    }
    Ok(())
}

fn add_line<F: Float, const N: usize>(
    sums: &mut [F],
    weight: F,
    line: Elements<'_>,
    columns: &[[(usize, F); N]],
) {
    match bytemuck::try_cast_slice::<_, F>(line.bytes) {
        Ok(pixels) if line.dtype == F::DTYPE => {
            add_pixels(sums, (weight, F::DTYPE), columns, |at| pixels[at]);
        }
        _ => add_pixels(sums, (weight, line.dtype), columns, |at| line.get(at)),
    }
}

#[inline(always)]
fn add_pixels<F: Float, const N: usize>(
    sums: &mut [F],
    (weight, dtype): (F, DType),
    columns: &[[(usize, F); N]],
    pixel: impl Fn(usize) -> F,
) {
    for (sum, taps) in sums.iter_mut().zip(columns) {
        let across = taps.map(|(at, weight)| pixel(at) * weight);
        let across = across[1..].iter().fold(across[0], |total, &term| total + term);
        *sum = *sum + weight * after_pass(dtype, across);
    }
}

/// PyTorch rounds and saturates an image of bytes after the pass across it, and after the one down.
#[inline(always)]
fn after_pass<F: Float>(dtype: DType, x: F) -> F {
    if dtype != DType::U8 {
        return x;
    }
    lesser(greater(x + F::from_f64(0.5), F::default()), F::from_f64(255.0)).floor()
}

fn write_pixels<F: Float>(out: &mut TensorMut<'_>, start: usize, pixels: &mut [F]) {
    pixels.iter_mut().for_each(|x| *x = after_pass(out.dtype(), *x));
    out.store(start, pixels);
}

fn antialias<F: Float>(call: &Call<'_>, radius: F, filter: fn(F) -> F) -> Result {
    let factors = [call.optional(3, Call::float)?, call.optional(4, Call::float)?, None];
    let Resize { axes: [down, across, _], shape } = Resize::new(call, 2, factors, call.bool(2)?)?;
    let (input, mut out) = (Elements::of(&call.tensor(0)?)?, call.output(5, &shape)?);
    for at in 0..out.numel() {
        let (row, columns) = (at / across.to, across.window(at % across.to, radius, filter));
        let mut sum = F::default();
        for (line, weight) in down.window(row % down.to, radius, filter) {
            let line = input.skip((row / down.to * down.from + line) * across.from);
            let term = |sum, (at, weight)| sum + line.get::<F>(at) * weight;
            sum = sum + weight * after_pass(line.dtype, columns.clone().fold(F::default(), term));
        }
        write_pixels(&mut out, at, &mut [sum]);
    }
    Ok(())
}
