//! Choosing among boxes that overlap, and cropping features to them.

use super::engine::{Result, expect_shape, expect_size, require, to_index, to_size};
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
    ROI_ALIGN = Operator::new(
        "torchvision::roi_align.out(Tensor input, Tensor rois, float spatial_scale, int pooled_height, \
         int pooled_width, int sampling_ratio, bool aligned, out Tensor out)",
        roi_align,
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

/// Where a region is sampled along one dimension of an image.
struct Samples {
    start: f32,
    bin: f32,
    /// In each bin.
    count: usize,
    size: usize,
}

impl Samples {
    fn new(call: &Call<'_>, ends: [f32; 2], bins: usize, size: usize) -> Result<Self> {
        let (scale, ratio, is_aligned) = (call.float(2)? as f32, call.int(5)?, call.bool(6)?);
        let [start, end] = ends.map(|end| end * scale - if is_aligned { 0.5 } else { 0.0 });
        let bin = if is_aligned { end - start } else { (end - start).max(1.0) } / bins as f32;
        let count = if ratio > 0 { ratio } else { libm::ceilf(bin).max(0.0) as i64 };
        require(count <= 1024, "a bin may have at most 1024 samples along a side")?;
        Ok(Self { start, bin, count: count as usize, size })
    }

    /// The two pixels around each of a bin's samples that is not outside the image, with their weights.
    fn taps(&self, bin: usize) -> impl Iterator<Item = (usize, f32)> {
        let Self { start, bin: width, count, size } = *self;
        let places = (0..count)
            .map(move |nth| start + bin as f32 * width + (nth as f32 + 0.5) * width / count as f32);
        places.filter(move |place| size > 0 && (-1.0..=size as f32).contains(place)).flat_map(
            move |place| {
                let place = place.clamp(0.0, (size - 1) as f32);
                let low = (place as usize).min(size - 1);
                [(low, 1.0 - (place - low as f32)), ((low + 1).min(size - 1), place - low as f32)]
            },
        )
    }
}

fn roi_align(call: &Call<'_>) -> Result {
    let ([images, channels, height, width], [count, fields]) =
        (call.tensor(0)?.dims()?, call.tensor(1)?.dims()?);
    expect_size(5, fields)?;
    let (input, regions) =
        (call.tensor(0)?.data::<f32>()?, call.tensor(1)?.data::<f32>()?.as_chunks().0);
    let [rows, columns] = [to_size(call.int(3)?)?, to_size(call.int(4)?)?];
    let out = call.output(7, &[count, channels, rows, columns])?.data::<f32>()?;
    let each = (out.len() / count.max(1)).max(1);
    for (&[image, left, top, right, bottom], out) in regions.iter().zip(out.chunks_exact_mut(each))
    {
        let first = to_index(image as i64, images)? * channels;
        let (down, across) = (
            Samples::new(call, [top, bottom], rows, height)?,
            Samples::new(call, [left, right], columns, width)?,
        );
        for (at, out) in out.iter_mut().enumerate() {
            let plane = &input[(first + at / columns / rows) * height * width..];
            let line = |row: usize| {
                across
                    .taps(at % columns)
                    .fold(0.0, |sum, (x, weight)| sum + weight * plane[row * width + x])
            };
            let sum =
                down.taps(at / columns % rows).fold(0.0, |sum, (y, weight)| sum + weight * line(y));
            *out = sum / (down.count * across.count).max(1) as f32;
        }
    }
    Ok(())
}
