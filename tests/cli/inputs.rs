//! Inputs as users have them, and wrong ones.

use arenite::{Array, Call};

use crate::harness::{Folder, filled};

/// Its `model.pte` multiplies a float32[2, 4] by 3.
fn folder() -> Folder {
    Folder::with(&["fixed_integer", "numpy_arrays"])
}

#[test]
fn every_way_to_save_an_array_gives_the_same_answer() {
    let folder = folder();
    let tripled = Array::new(&[2, 4], &[0.0_f32, 0.75, 1.5, 2.25, 3.0, 3.75, 4.5, 5.25]).unwrap();
    for input in [
        "plain.npy",
        "big_endian.npy",
        "fortran.npy",
        "float64.npy --convert",
        "--calls stored.npz",
        "--calls compressed.npz",
    ] {
        folder.succeeds(&format!("run model.pte {input} -o out.npz"));
        assert_eq!(folder.read_calls("out.npz")[0].recorded[0], tripled, "{input}");
    }
}

#[test]
fn another_dtype_is_named_with_the_flag_that_converts_it() {
    folder().refuses("run model.pte float64.npy -o out.npz").saying(&[
        "float32[2, 4]",
        "float64",
        "--convert",
    ]);
}

#[test]
fn a_conversion_that_would_change_a_number_is_refused() {
    let folder = Folder::with(&["index_out_of_range"]);
    folder.write_array("ids.npy", &filled(&[2], 1.5));
    folder.refuses("run model.pte ids.npy --convert").saying(&["1.5", "cannot hold"]);
}

#[test]
fn a_dtype_that_arenite_lacks_is_named() {
    folder().refuses("run model.pte complex.npy --convert").saying(&["complex.npy", "\"<c8\""]);
}

#[test]
fn a_wrong_shape_is_refused_even_if_it_has_as_many_elements() {
    let folder = folder();
    for (shape, given) in [(&[4, 2][..], "float32[4, 2]"), (&[8], "float32[8]")] {
        folder.write_array("x.npy", &filled(shape, 0.0));
        folder.refuses("run model.pte x.npy -o out.npz").saying(&["float32[2, 4]", given]);
    }
}

#[test]
fn an_input_must_be_set_again_for_each_call() {
    let folder = folder();
    let given = Call::new([filled(&[2, 4], 0.0)]);
    folder.write_calls("gap.npz", [given.clone(), Call::default(), given]);
    folder
        .refuses("run model.pte --calls gap.npz -o out.npz")
        .saying(&["call 1: input 0", "is not set"]);
}

#[test]
fn an_input_that_the_method_lacks_is_refused_with_those_that_it_has() {
    let folder = folder();
    folder.refuses("run model.pte y=plain.npy").saying(&["no input \"y\"", "float32[2, 4]"]);
    folder.refuses("run model.pte plain.npy plain.npy plain.npy").saying(&["no input 2"]);
}

#[test]
fn a_damaged_array_is_not_misread() {
    let folder = folder();
    let whole = folder.read("plain.npy");
    folder.write("cut.npy", &whole[..whole.len() - 1]);
    folder.refuses("run model.pte cut.npy").saying(&["cut.npy", "31 of 32 bytes"]);

    let mut archive = folder.read("stored.npz");
    let at = archive.windows(whole.len()).position(|bytes| bytes == whole).unwrap();
    archive[at + whole.len() - 1] ^= 1;
    folder.write("changed.npz", archive);
    folder.refuses("run model.pte --calls changed.npz").saying(&["\"arr_0\"", "checksum"]);
    folder.write("cut.pt2", b"PK");
    folder.refuses("run cut.pt2 --calls changed.npz").saying(&["changed.npz", "checksum"]);
    folder.refuses("run cut.pt2 absent.npy").saying(&["absent.npy"]);
    folder.refuses("run cut.pt2 --methods absent.txt").saying(&["absent.txt"]);
}

#[test]
fn files_in_the_wrong_places_are_told_apart() {
    let folder = folder();
    folder.refuses("run calls.npz").saying(&["an .npz", "--calls"]);
    folder.refuses("run model.pte calls.npz").saying(&["not a .npy file", "--calls"]);
    folder.refuses("run model.pte --calls plain.npy").saying(&["one NumPy array"]);
    folder.refuses("run absent.pte").saying(&["absent.pte"]);
}
