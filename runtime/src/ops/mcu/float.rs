//! The arguments of the `f32` operators.

use super::{Form, Result};
use crate::Call;
use crate::linalg::mcu::float::Layer;
use crate::linalg::mcu::{Sweep, pool};
use crate::ops::dense::optional_data;
use crate::ops::engine::expect_size;

pub(super) fn dense(call: &Call<'_>, form: Form) -> Result {
    let (sweep, mut stream) = form.open(call)?;
    layer(call, form.end(), sweep, sweep.depth())?.dense(&mut stream)
}

pub(super) fn depthwise(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Depthwise.open(call)?;
    layer(call, Form::Depthwise.end(), sweep, sweep.taps())?.depthwise(&mut stream)
}

pub(super) fn average(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Average.open(call)?;
    pool::average(&sweep, call.bool(5)?, &mut stream)
}

/// From `weight, bias, min, max` at `position`, with so many weights for each output.
fn layer<'c>(call: &'c Call<'_>, position: usize, sweep: Sweep, each: usize) -> Result<Layer<'c>> {
    let weights = call.tensor(position)?.data()?;
    expect_size(sweep.outputs.saturating_mul(each), weights.len())?;
    let bounds = [call.float(position + 2)? as f32, call.float(position + 3)? as f32];
    Ok(Layer { sweep, weights, bias: optional_data(call, position + 1, sweep.outputs)?, bounds })
}

pub(super) fn divide_sums(call: &Call<'_>) -> Result {
    let (sums, count) = (call.tensor(0)?, call.int(1)? as i32 as f32);
    let out = call.output(2, &sums.shape())?.data::<f32>()?;
    out.iter_mut().zip(sums.data::<f32>()?).for_each(|(slot, sum)| *slot = sum / count);
    Ok(())
}
