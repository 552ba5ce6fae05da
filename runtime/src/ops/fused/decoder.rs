//! The small steps between a transformer's products.

use crate::linalg::mean_square;
use crate::ops::dense::optional_data;
use crate::ops::engine::{Result, View, expect_shape, expect_size};
use crate::simd::vectorized;
use crate::{Call, Shape};

pub(super) fn rms_norm(call: &Call<'_>) -> Result {
    let (len, epsilon) = (call.tensor(0)?.last_size(), call.float(2)? as f32);
    let (weight, out) =
        (optional_data::<f32>(call, 1, len)?, call.copy_to_output(0, 3)?.data::<f32>()?);
    vectorized(
        #[inline(always)]
        || {
            for row in out.chunks_exact_mut(len.max(1)) {
                let scale = 1.0 / libm::sqrtf(mean_square(row) + epsilon);
                match weight {
                    Some(weight) => {
                        row.iter_mut().zip(weight).for_each(|(x, by)| *x = *x * scale * by)
                    }
                    None => row.iter_mut().for_each(|x| *x *= scale),
                }
            }
        },
    );
    Ok(())
}

pub(super) fn rotate(call: &Call<'_>) -> Result {
    let (shape, angles) = (call.tensor(0)?.shape(), call.tensor(1)?.shape());
    let (len, cosines, sines) = (call.tensor(0)?.last_size(), call.tensor(1)?, call.tensor(2)?);
    expect_shape(&angles, &sines.shape())?;
    expect_size(len, cosines.last_size()).and(expect_size(len / 2 * 2, len))?;
    let (cosines, sines) = (cosines.data::<f32>()?, sines.data::<f32>()?);
    let out = call.copy_to_output(0, 3)?.data::<f32>()?;
    if out.is_empty() || len == 0 {
        return Ok(());
    }
    let rows = |shape: &Shape| Shape::new(&shape[..shape.len() - 1]);
    let walk = View::broadcast(&rows(&angles)?, &rows(&shape)?)?;
    vectorized(
        #[inline(always)]
        || {
            for (row, at) in out.chunks_exact_mut(len).zip(walk.offsets()) {
                let (first, second) = row.split_at_mut(len / 2);
                let [cosines, sines] =
                    [cosines, sines].map(|all| all[at * len..][..len].split_at(len / 2));
                let angles = cosines.0.iter().zip(cosines.1).zip(sines.0.iter().zip(sines.1));
                for ((x, y), (cosines, sines)) in first.iter_mut().zip(second).zip(angles) {
                    (*x, *y) = (*x * cosines.0 - *y * sines.0, *y * cosines.1 + *x * sines.1);
                }
            }
        },
    );
    Ok(())
}
