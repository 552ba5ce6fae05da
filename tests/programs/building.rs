//! What the builder refuses, and what it knows of sizes.

use arenite::emitter::{Builder, Dim, Options, TensorType, args};
use arenite::runtime::DType;

use crate::common::{call, image_of, with_method};
use crate::plans::{flag, floats};

#[test]
fn two_conds_that_choose_between_the_same_tensors_have_sizes_of_their_own() {
    let mut b = Builder::new();
    let (short, long) = (b.input("short", floats(&[2])), b.input("long", floats(&[3])));
    for element in [0, 1] {
        let predicate = flag(&mut b, short, element).unwrap();
        let chosen = b.cond(predicate, |_| Ok(vec![short]), |_| Ok(vec![long])).unwrap()[0];
        let ty = b.ty(chosen).unwrap();
        let ones = b.call("full", args![ty.dims(), 1], ty).unwrap();
        b.output("ones", ones);
    }
    with_method(&image_of(&b.finish().unwrap(), &Options::default()), |method| {
        let outputs = call(method, &[(&[2], &[1.0, -1.0]), (&[3], &[0.0; 3])]);
        assert_eq!(outputs, [vec![1.0; 2], vec![1.0; 3]]);
    });
}

#[test]
fn a_negative_size_is_refused() {
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [Dim::dynamic("n", 0..=8)]));
    assert!(b.view(x, [-1, 2]).unwrap_err().to_string().contains("negative size"));
    b.input("y", floats(&[-1]));
    assert!(b.finish().unwrap_err().to_string().contains("negative size"));
}

#[test]
fn a_scan_over_sequences_of_two_lengths_is_refused() {
    let mut b = Builder::new();
    let sequences = [b.input("x", floats(&[2])), b.input("y", floats(&[3]))];
    let error = b.scan(&[], &sequences, |_, _, rows| Ok(rows.to_vec())).unwrap_err();
    assert!(error.to_string().contains("2 and 3 rows"), "{error}");
}
