//! A file past one of the limits in `docs/limits.md` is refused clearly, in little memory and time.

use std::io::Write;

use arenite::emitter::image::{Instruction, Method, Program, Tensor, Value};
use arenite::emitter::{Builder, Constant, Error, Options, TensorType, args, compile};
use arenite::runtime::format::Allocation;
use arenite::runtime::{DType, Scalar};
use serde_json::{Value as Json, json};
use zip::CompressionMethod::{Deflated, Stored};

use crate::harness::{Folder, Said, capped, form};
use crate::mutate::archive::{Member, members, zipped};

const SUBCOMMANDS: [&str; 4] = ["inspect", "verify", "compile -o out.pte", "run"];

/// Runs the command with 256 MiB and five seconds of CPU time.
#[track_caller]
fn within_caps(folder: &Folder, status: i32, arguments: &str) -> Said {
    let mut command = capped(env!("CARGO_BIN_EXE_arenite"), 256, 5);
    command.args(arguments.split(' ')).current_dir(folder.path(""));
    Said::of(command.output().unwrap(), status)
}

#[track_caller]
fn refused_by(subcommands: &[&str], file: &[u8], message: &str) {
    let folder = Folder::with(&["fixed_integer"]);
    folder.write("file", file);
    for subcommand in subcommands {
        within_caps(&folder, 2, &format!("{subcommand} file")).saying(&[message]);
    }
}

/// Makes a zip archive say that the member with this ending unzips to `size` bytes.
fn claiming(mut archive: Vec<u8>, ending: &str, size: u32) -> Vec<u8> {
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).rposition(|it| it == part);
    let name = find(&archive, ending.as_bytes()).unwrap();
    let entry = find(&archive[..name], b"PK\x01\x02").unwrap();
    archive[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
    archive
}

fn parts(export: &str) -> Vec<Member> {
    members(&std::fs::read(form(export)).unwrap()).unwrap()
}

/// An export with state, after a change to the member with this ending.
fn export_with(ending: &str, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut parts = parts("pt2_cache/model.pt2");
    change(&mut parts.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap().1);
    zipped(&parts, Stored)
}

fn export_with_json(ending: &str, change: impl FnOnce(&mut Json)) -> Vec<u8> {
    export_with(ending, |text| {
        let mut json = serde_json::from_slice(text).unwrap();
        change(&mut json);
        *text = json.to_string().into_bytes();
    })
}

/// The same, with other sizes for its input.
fn export_with_sizes(sizes: Vec<Json>) -> Vec<u8> {
    export_with_json("model.json", |json| {
        let graph = &mut json["graph_module"]["graph"];
        let input =
            graph["inputs"].as_array().unwrap().last().unwrap()["as_tensor"]["name"].clone();
        graph["tensor_values"][input.as_str().unwrap()]["sizes"] = sizes.into();
    })
}

#[test]
fn an_archive_that_would_unzip_to_too_much_is_not_unzipped() {
    let export = zipped(&parts("pt2_cache/model.pt2"), Deflated);
    refused_by(&SUBCOMMANDS, &claiming(export.clone(), "model.json", 300 << 20), "of 256 MiB");
    refused_by(&SUBCOMMANDS, &claiming(export, "weight_0", 600 << 20), "of 512 MiB");
    let calls = zipped(&parts("fixed_integer/calls.npz"), Deflated);
    refused_by(&["run model.pte --calls"], &claiming(calls, ".npy", 600 << 20), "of 512 MiB");
}

#[test]
fn a_member_is_unzipped_no_further_than_its_stated_size() {
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000,)}";
    let mut array = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    array.write_all(&vec![0; 1 << 20]).unwrap();
    let calls = claiming(zipped(&[("x.npy".into(), array)], Deflated), ".npy", 1000);
    refused_by(&["run model.pte --calls"], &calls, "with 927 of 4000000000 bytes");
}

#[test]
fn a_long_pickle_is_not_read() {
    let mut export = parts("pt2_older_layouts/flat.pt2");
    let (_, weights) = export.iter_mut().find(|(name, _)| name.ends_with("dict.pt")).unwrap();
    *weights = claiming(zipped(&members(weights).unwrap(), Deflated), "data.pkl", 17 << 20);
    refused_by(&SUBCOMMANDS, &zipped(&export, Stored), "of 16 MiB");
}

#[test]
fn a_weight_may_not_make_gigabytes_of_one_element() {
    let export = export_with_json("weights_config.json", |json| {
        let meta = &mut json["config"]["rows"]["tensor_meta"];
        (meta["sizes"], meta["strides"]) = (json!([{"as_int": 1 << 30}]), json!([{"as_int": 0}]));
    });
    refused_by(&SUBCOMMANDS, &export, "of 512 MiB");
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let export = export_with("model.json", |text| *text = b"{\"a\":".repeat(100_000));
    refused_by(&SUBCOMMANDS, &export, "more than 512 deep");
    let size = json!({"as_expr": {"expr_str": "Add(".repeat(100_000)}});
    refused_by(&SUBCOMMANDS, &export_with_sizes(vec![size]), "cannot be read");
    // This is flat as text, but each division takes in all before it.
    let size = json!({"as_expr": {"expr_str": format!("FloorDiv(a{})", ", b".repeat(5000))}});
    refused_by(&SUBCOMMANDS[..1], &export_with_sizes(vec![size]), "error: file");
}

#[test]
fn a_tensor_may_not_have_any_number_of_dimensions() {
    let export = export_with_sizes(vec![json!({"as_int": 1}); 50_000]);
    refused_by(&SUBCOMMANDS, &export, "more than 12 dimensions");
    for sizes in [vec![1; 13], vec![1 << 16; 2]] {
        refused_by(&SUBCOMMANDS, &program(vec![floats(&sizes, 0)], Vec::new(), 64), "over 12 dim");
    }
}

#[test]
fn control_flow_may_nest_64_deep_and_no_deeper() {
    fn nest(b: &mut Builder, truth: arenite::emitter::ValueId, depth: usize) -> Result<(), Error> {
        let inner = |b: &mut Builder| nest(b, truth, depth - 1).map(|()| Vec::new());
        if depth > 0 { b.cond(truth, inner, |_| Ok(Vec::new())).map(drop) } else { Ok(()) }
    }
    let mut b = Builder::new();
    let truth = b.input("truth", TensorType::scalar(DType::Bool));
    nest(&mut b, truth, 64).unwrap();
    assert!(nest(&mut b, truth, 65).unwrap_err().to_string().contains("more than 64 deep"));
}

#[test]
fn folding_does_not_double_a_constant_until_it_fills_the_machine() {
    let mut b = Builder::new();
    let mut x = b.constant(Constant::new(&[1], &[1.0_f32]).unwrap());
    for _ in 0..28 {
        x = b.cat(&[x, x], 0).unwrap();
    }
    b.output("x", x);
    let compiled = compile([("forward", b.finish().unwrap())], &Options::default()).unwrap();
    assert!(compiled.to_bytes().len() <= 64 << 20);
}

#[test]
fn a_method_may_not_take_more_than_16_gib() {
    refused_by(&["run", "bench"], &program(Vec::new(), Vec::new(), 17 << 30), "limit of 16 GiB");

    let mut b = Builder::new();
    for nth in 0..5 {
        let ty = TensorType::new(DType::F32, [1 << 30]);
        let full = b.call("full", args![vec![1 << 30], nth], ty).unwrap();
        b.output("full", full);
    }
    let error = compile([("forward", b.finish().unwrap())], &Options::default()).unwrap_err();
    assert!(error.to_string().contains("limit of 16 GiB"), "{error}");
}

#[test]
fn running_out_of_memory_within_the_limits_is_an_ordinary_error() {
    refused_by(&["run"], &program(Vec::new(), Vec::new(), 1 << 30), "more than this machine");
    within_caps(&Folder::with(&[]), 2, "run /dev/zero").saying(&["out of memory"]);
}

fn floats(sizes: &[usize], offset: u64) -> Value {
    Value::Tensor(Tensor {
        hides_data: false,
        dtype: DType::F32,
        sizes: sizes.to_vec(),
        dynamic: false,
        allocation: Some(Allocation { arena: 0, offset }),
        data: None,
        name: None,
    })
}

fn program(values: Vec<Value>, instructions: Vec<Instruction>, arena: u64) -> Vec<u8> {
    let name = "forward".to_owned();
    let method = Method { name, values, instructions, arenas: vec![arena], ..Method::default() };
    Program { methods: vec![method], named_data: Vec::new() }.to_bytes()
}

fn cat(args: [usize; 3]) -> Instruction {
    Instruction::Kernel { operator: "aten::cat.out".to_owned(), args: args.into() }
}

#[test]
fn instructions_may_not_share_one_long_list_without_end() {
    let (list, dim) = (Value::Tensors(vec![0; 20_000]), Value::Scalar(Scalar::Int(0)));
    let values = vec![floats(&[0], 0), list, dim];
    refused_by(&SUBCOMMANDS, &program(values, vec![cat([1, 2, 0]); 20_000], 0), "tables repeat");
}

#[test]
fn two_long_lists_are_not_compared_pair_by_pair() {
    let values = vec![floats(&[0], 0), Value::Tensors(vec![0; 200_000]), Value::None];
    refused_by(&["run"], &program(values, vec![cat([1, 2, 1])], 0), "exceed 256 tensors");
}

#[test]
fn state_that_outgrows_its_arena_is_not_filled_with_zeros() {
    let Value::Tensor(state) = floats(&[1 << 28], 0) else { unreachable!() };
    let state = Value::Tensor(Tensor { name: Some("state".to_owned()), ..state });
    refused_by(&["compile -o out.pte"], &program(vec![state], Vec::new(), 64), "outside its arena");
}

#[test]
fn tensors_that_all_overlap_are_summarised_in_little_memory() {
    const COUNT: usize = 3000;
    let values = (0..COUNT).map(|nth| floats(&[COUNT], 4 * nth as u64)).collect();
    let neg = |nth| Instruction::Kernel { operator: "aten::neg.out".into(), args: vec![nth; 2] };
    let folder = Folder::with(&[]);
    folder.write("file", program(values, (0..COUNT).map(neg).collect(), 8 * COUNT as u64));
    within_caps(&folder, 0, "inspect file --brief");
}

#[test]
fn the_trace_of_a_long_call_is_written_in_little_memory() {
    let mut b = Builder::new();
    let zero = b.constant(Constant::new(&[1], &[0.0_f32]).unwrap());
    let last = b.while_loop(
        &[zero],
        |b, x| b.pointwise_to(DType::Bool, "lt", args![x[0], 30_000]),
        |b, x| Ok(vec![b.pointwise("add", args![x[0], 1])?]),
    );
    b.output("y", last.unwrap()[0]);
    let compiled = compile([("forward", b.finish().unwrap())], &Options::default()).unwrap();
    let folder = Folder::with(&[]);
    folder.write("file", compiled.to_bytes());

    within_caps(&folder, 0, "bench file --seconds 0 --trace trace.json");

    assert!(folder.read("trace.json").split(|&byte| byte == b'X').count() > 120_000);
}

#[test]
fn a_program_may_not_have_any_number_of_methods() {
    let method = |nth: usize| Method { name: nth.to_string(), ..Method::default() };
    let program = Program { methods: (0..1025).map(method).collect(), named_data: Vec::new() };
    refused_by(&SUBCOMMANDS, &program.to_bytes(), "1,024 methods");
}

#[test]
fn a_table_of_buffers_may_not_have_any_number_of_columns() {
    let table =
        format!("id,lower,upper,size{}\n{}", ",x".repeat(50_000), "a,0,1,1\n".repeat(50_000));
    refused_by(&["plan"], table.as_bytes(), "256 columns");
}
