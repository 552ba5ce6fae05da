//! Choosing among boxes that overlap.

use super::engine::{Result, expect_shape};
use crate::{Call, Operator};

operators! {
    /// `scores` is `[classes, boxes]`, and a box is its least `y` and `x`, then its greatest. Picks the
    /// best score from `least` up, drops those of its class whose boxes have more than `overlap` of
    /// their union in common with its own, and repeats. `picked` has their positions in `scores`, and
    /// then -1. Of equal scores the first wins.
    SUPPRESS = Operator::new(
        "arenite::suppress.out(reuse Tensor scores, Tensor boxes, float least, float overlap, \
         int most_of_a_class, out Tensor scratch, out Tensor picked)",
        suppress,
    )
    .not_in_stock();
}

fn suppress(call: &Call<'_>) -> Result {
    let ([_, count], boxes) = (call.tensor(0)?.dims()?, call.tensor(1)?);
    expect_shape(&[count, 4], &boxes.shape())?;
    let (boxes, most) = (boxes.data::<f32>()?.as_chunks().0, call.int(4)?);
    let (least, limit) = (call.float(2)? as f32, call.float(3)? as f32);
    let (scores, picked) =
        (call.copy_to_output(0, 5)?.data::<f32>()?, call.output_as_is(6)?.data::<i64>()?);
    picked.fill(-1);
    for nth in 0..picked.len() {
        let open = (0..scores.len()).filter(|&at| scores[at] >= least);
        let Some(best) = open.reduce(|best, at| if scores[at] > scores[best] { at } else { best })
        else {
            break;
        };
        (picked[nth], scores[best]) = (best as i64, f32::NAN);
        let alike = picked[..=nth].iter().filter(|&&other| other as usize / count == best / count);
        let is_full = alike.count() as i64 >= most;
        for (score, other) in scores[best / count * count..].iter_mut().zip(boxes) {
            if is_full || overlap(&boxes[best % count], other) > limit {
                *score = f32::NAN;
            }
        }
    }
    Ok(())
}

fn overlap(a: &[f32; 4], b: &[f32; 4]) -> f32 {
    let area = |[top, left, bottom, right]: &[f32; 4]| (bottom - top) * (right - left);
    let shared = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
    let both = shared(0) * shared(1);
    if area(a) > 0.0 && area(b) > 0.0 { both / (area(a) + area(b) - both) } else { 0.0 }
}
