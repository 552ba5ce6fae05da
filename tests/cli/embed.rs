//! `arenite embed`. That its source compiles and runs is shown by the firmwares in `firmware/`.

use arenite::Embedding;
use arenite::runtime::{Operator, ops};

use crate::harness::Folder;

const SOFTMAX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/tests/model.pte");

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.read(name)).unwrap()
}

/// The number that follows `label` in the report.
fn reported(report: &str, label: &str) -> u64 {
    let line = report.lines().find(|line| line.starts_with(label)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn the_source_names_only_the_operators_and_dtypes_that_the_program_has() {
    let folder = Folder::with(&["fixed_integer"]);
    folder.succeeds("embed model.pte -o model.rs").printing(&["dtypes     int64, float32\n"]);
    folder.succeeds("embed model.pte -o model.c --spare-operator aten::relu.out");

    let (rust, c) = (text(&folder, "model.rs"), text(&folder, "model.c"));
    assert_eq!(rust.matches("firmware::operator(").count() + 1, c.matches("&arenite_op_").count());
    assert!(rust.contains("operator(\"aten::mul.") && !rust.contains("relu"));
    assert!(c.contains("&arenite_op_aten_relu_out,"));
    assert_eq!(rust.matches("is_linked()").count(), 2);
    assert!(!rust.contains("unsafe"));
}

#[test]
fn a_byte_too_little_ram_is_a_finding_and_writes_nothing() {
    let folder = Folder::with_sample();
    let needed = reported(&folder.succeeds("embed digits.pt2 -o first.rs --ram min").stdout, "RAM");
    folder.succeeds(&format!("embed digits.pt2 -o fits.c --ram {needed}"));

    let said = folder.exits(1, &format!("embed digits.pt2 -o short.c --ram {}", needed - 1));
    said.saying(&[&format!("the least that it takes is {needed}")]);
    folder.succeeds("compile digits.pt2 -o least.pte --target mcu --ram min");
    let said = folder.exits(1, &format!("embed least.pte -o short.c --ram {}", needed - 1));
    said.saying(&[&format!("needs {needed} bytes"), "1 more than"]);
    assert!(!folder.path("short.c").exists() && !folder.path("short.h").exists());
}

#[test]
fn spare_room_grows_each_piece_of_memory() {
    let folder = Folder::with_sample();
    let exact = folder.succeeds("embed digits.pt2 -o a.rs").stdout;
    let roomy = folder.succeeds("embed digits.pt2 -o b.rs --spare-percent 50").stdout;
    for piece in ["arena", "tables"] {
        assert_eq!(reported(&roomy, piece), (3 * reported(&exact, piece)).div_ceil(2));
    }
}

#[test]
fn a_bank_keeps_its_alignment_and_goes_in_its_section() {
    let folder = Folder::with_sample();
    let flags = "--bank fast=1K:64 --bank slow=64K --section fast=.dtcm";
    folder.succeeds(&format!("embed digits.pt2 -o model.rs {flags}")).printing(&["fast in .dtcm"]);
    folder.succeeds(&format!("embed digits.pt2 -o model.c {flags}"));

    assert!(
        text(&folder, "model.rs").contains("ARENA_BYTES[0]], align = 64, section = \".dtcm\")")
    );
    let declaration = "section(\".dtcm\")))\n_Alignas(64) uint8_t arenite_model_arena_0[";
    assert!(text(&folder, "model.c").contains(declaration));
}

#[test]
fn a_name_from_the_program_stays_text() {
    let folder = Folder::with(&["fixed_integer"]);
    let name = "\"*\\??)\n#error\u{202e}";
    let mut compile = folder.command("compile -o odd.pte");
    assert!(compile.arg(format!("{name}=model.pt2")).status().unwrap().success());
    folder.succeeds("embed odd.pte -o odd.rs");
    folder.succeeds("embed odd.pte -o 2-odd.c");

    assert!(text(&folder, "odd.rs").contains(r#"METHOD: &str = "\"*\\??)\n#error\u{202e}";"#));
    let c = text(&folder, "2-odd.h");
    assert!(c.contains(r#"BYTES, "\042\052\134\077\077\051\012\043error\342\200\256","#));
    assert!(c.contains("const arenite_config model_2_odd_config"));
}

#[test]
fn flags_that_cannot_be_followed_are_refused() {
    let folder = Folder::with(&["fixed_integer"]);
    for (flags, complaint) in [
        ("model.pt2 -o model.txt", ".rs or .c"),
        ("model.pt2 -o arenite.c", "cannot name a C header"),
        ("model.pt2 -o a\"b.c", "cannot name a C header"),
        ("model.pt2 -o a.c --section dtcm=.dtcm", "choose one of [\"main\"]"),
        ("model.pt2 -o a.c --section main=.a\";nop", "cannot name a linker section"),
        ("model.pt2 -o a.rs --spare-operator add", "no operator \"add\""),
        ("model.pt2 -o a.rs --method backward", "choose one of [\"forward\"]"),
        ("model.pte -o a.rs --quantized-io", "already compiled"),
    ] {
        folder.refuses(&format!("embed {flags}")).saying(&[complaint]);
    }
}

#[test]
fn a_program_that_would_fail_on_the_board_is_refused() {
    for (form, complaint) in [
        ("pte_sibling_conds", "can corrupt a value"),
        ("pte_external_weights", "weights in another file"),
        ("pte_unplanned_io", "leaves out an input or an output"),
        ("pte_xnnpack", "delegate"),
    ] {
        Folder::with(&[form]).refuses("embed model.pte -o model.rs").saying(&[complaint]);
    }
}

#[test]
fn a_source_that_cannot_be_written_leaves_no_header() {
    let folder = Folder::with(&["fixed_integer"]);
    std::fs::create_dir(folder.path("model.c")).unwrap();
    folder.refuses("embed model.pt2 -o model.c").saying(&["error: cannot write model.c"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_header_with_no_room_leaves_no_source() {
    let folder = Folder::with(&["fixed_integer"]);
    std::os::unix::fs::symlink("/dev/full", folder.path("model.h")).unwrap();
    folder.refuses("embed model.pt2 -o model.c").saying(&["error: cannot write model.h"]);
}

#[test]
fn a_kernel_that_replaces_one_of_arenites_is_the_one_that_is_linked() {
    static MINE: &[Operator] = &[Operator::new(
        "aten::_softmax.out(Tensor self, int dim, bool half_to_float, out Tensor out)",
        |_| Ok(()),
    )];
    let folder = Folder::with(&[]);
    let mut embedding = Embedding::new(SOFTMAX);
    embedding.options.operators = [&[MINE], ops::ALL].concat().leak();
    let refusal = embedding.prepare().unwrap_err().to_string();
    assert!(refusal.contains("aten::_softmax.out"), "{refusal}");

    embedding.own_operators = Some("crate::MINE".to_owned());
    embedding.prepare().unwrap().write_rust(folder.path("model.rs")).unwrap();
    let rust = text(&folder, "model.rs");
    assert!(rust.contains("crate::MINE") && !rust.contains("firmware::operator("));
}

#[test]
fn the_header_beside_a_c_file_does_not_replace_the_input() {
    let folder = Folder::with(&["fixed_integer"]);
    folder.write("e.h", folder.read("model.pte"));
    folder.refuses("embed e.h -o e.c").saying(&["e.h is also an input"]);
    assert_eq!(folder.read("e.h"), folder.read("model.pte"));
}
