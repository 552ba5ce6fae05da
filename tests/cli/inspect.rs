//! `arenite inspect`

use serde_json::json;

use crate::harness::Folder;

#[test]
fn a_listing_gives_each_tensor_its_offset() {
    Folder::with(&["pte_methods"]).succeeds("inspect model.pte --method forward").printing(&[
        "input  0  float32[2, 4] (%2)",
        "arena 112 bytes (state 32), tables ",
        "%3@32: float32[2, 4] = aten::add.out(%0@64, %2@0, alpha=1)",
    ]);
}

#[test]
fn json_has_every_method_with_its_memory_and_its_instructions() {
    let summary = Folder::with(&["pte_methods"]).succeeds("inspect model.pte --json").json();
    let methods = summary["methods"].as_array().unwrap();
    assert_eq!(methods.len(), 7);

    let forward = methods.iter().find(|method| method["name"] == "forward").unwrap();
    assert_eq!(forward["arena_bytes"], 112);
    assert_eq!(forward["inputs"][0]["shape"], json!([2, 4]));
    assert_eq!(forward["instructions"][0]["operator"], "aten::add.out");
    assert_eq!(forward["instructions"][0]["results"], json!([3]));
}

#[test]
fn a_name_cannot_send_commands_to_the_terminal() {
    let folder = Folder::with(&["fixed_integer"]);
    let mut program = folder.read("model.pte");
    let at = program.windows(7).position(|bytes| bytes == b"forward").unwrap();
    program[at..][..4].copy_from_slice(b"\x1b[2J");
    folder.write("model.pte", program);
    for arguments in ["inspect model.pte", "run model.pte --calls calls.npz"] {
        assert!(!folder.succeeds(arguments).printing(&["[2Jard"]).stdout.contains('\x1b'));
    }
}

#[test]
fn nor_can_the_name_of_a_file_in_an_error() {
    let said = Folder::with(&[]).refuses("inspect \x1b[2J.pte").saying(&["[2J.pte"]);
    assert!(!said.stderr.contains('\x1b'));
}
