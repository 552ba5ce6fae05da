//! Calls on constants are computed at compile time, within a budget of work.

use arenite::emitter::{Builder, Constant, Options, TensorType, ValueId, args};
use arenite::runtime::{DType, Element};

use crate::common::image_of;
use crate::plans::{Result, called};

fn filled<T: Element>(b: &mut Builder, shape: &[usize], value: T) -> ValueId {
    b.constant(Constant::new(shape, &vec![value; shape.iter().product()]).unwrap())
}

fn doubles<const N: usize>(shape: [usize; N]) -> TensorType {
    TensorType::new(DType::F64, shape.map(|size| size as i64))
}

/// The operators that are left in a program whose outputs all come from constants.
fn left_of(outputs: impl FnOnce(&mut Builder) -> Result<Vec<ValueId>>) -> Vec<String> {
    let mut b = Builder::new();
    outputs(&mut b).unwrap().into_iter().for_each(|output| b.output("y", output));
    let program = image_of(&b.finish().unwrap(), &Options::default());
    called(&program.methods[0]).into_iter().map(str::to_owned).collect()
}

fn convolution(b: &mut Builder, n: usize) -> Result<ValueId> {
    let (x, w) = (filled(b, &[1, 1, 2 * n, 2 * n], 1.0_f64), filled(b, &[1, 1, n, n], 2.0_f64));
    let (ones, zeros) = (vec![1, 1], vec![0, 0]);
    let args = args![x, w, None::<ValueId>, ones.clone(), zeros.clone(), ones, false, zeros, 1];
    b.call("convolution", args, doubles([1, 1, n + 1, n + 1]))
}

fn pool(b: &mut Builder, n: usize) -> Result<ValueId> {
    let x = filled(b, &[1, 1, 2 * n, 2 * n], 1.0_f64);
    let args = args![x, vec![n as i64; 2], vec![1, 1], vec![0, 0], false, true, None::<i64>];
    b.call("avg_pool2d", args, doubles([1, 1, n + 1, n + 1]))
}

/// Each output is the mean of the whole input.
fn adaptive_pool(b: &mut Builder, n: usize) -> Result<ValueId> {
    let x = filled(b, &[1, 1, n * n, 1], 1.0_f64);
    b.call("_adaptive_avg_pool2d", args![x, vec![1, (n * n) as i64]], doubles([1, 1, 1, n * n]))
}

fn distances(b: &mut Builder, n: usize) -> Result<ValueId> {
    let x = filled(b, &[4 * n, 4 * n], 1.0_f64);
    b.call("_cdist_forward", args![x, x, 3.0, None::<i64>], doubles([4 * n, 4 * n]))
}

/// The indices broadcast to the product of their sizes.
fn histogram(b: &mut Builder, n: usize) -> Result<ValueId> {
    let indices = vec![filled(b, &[n * n, 1], 0_i64), filled(b, &[1, n * n], 1_i64)];
    let (x, one) = (filled(b, &[2, 2], 0.0_f64), filled(b, &[], 1.0_f64));
    b.call("index_put", args![x, indices, one, true], doubles([2, 2]))
}

#[test]
fn a_call_whose_work_outgrows_its_constants_is_left_for_run_time() {
    type Heavy = fn(&mut Builder, usize) -> Result<ValueId>;
    let calls: [(Heavy, &str); 5] = [
        (convolution, "convolution"),
        (pool, "avg_pool2d"),
        (adaptive_pool, "_adaptive_avg_pool2d"),
        (distances, "_cdist_forward"),
        (histogram, "index_put"),
    ];
    for (call, name) in calls {
        assert_eq!(left_of(|b| Ok(vec![call(b, 4)?])), [""; 0], "{name}");
        assert_eq!(left_of(|b| Ok(vec![call(b, 160)?])), [name]);
    }
}

#[test]
fn a_transform_of_a_weight_folds_after_a_call_that_does_not() {
    let left = left_of(|b| {
        let heavy = convolution(b, 160)?;
        let weight = filled(b, &[512, 512], 3.0_f32);
        Ok(vec![heavy, b.pointwise("mul", args![weight, weight])?])
    });
    assert_eq!(left, ["convolution"]);
}
