//! What `inspect` says about memory, which it finds from the emitted bytes.

use std::mem::MaybeUninit;
use std::process::Command;

use arenite::emitter::image::{Program, Value};
use arenite::emitter::{Builder, Options, args};
use arenite::runtime::{self, Aligned, Bytes, LoadError, MemoryManager, Method, ops};
use arenite::{Page, RegionKind, Summary};

use crate::common::random::{self, Random};
use crate::common::{call, image_of, nops, oracle, quick, with_method};
use crate::conds::siblings;
use crate::plans::{bytes_of, floats, moved};

fn summary(program: &Program) -> Summary {
    Summary::of(&Bytes::copy_of(&program.to_bytes()).unwrap().into()).unwrap()
}

/// `sum(cat([flip(x), -x]))`, whose cat is erased.
fn joined(input: &str) -> Program {
    let mut b = Builder::new();
    let x = b.input(input, floats(&[8]));
    let parts = [
        b.call("flip", args![x, vec![0]], floats(&[8])).unwrap(),
        b.pointwise("neg", args![x]).unwrap(),
    ];
    let both = b.cat(&parts, 0).unwrap();
    let total = b.call("sum", args![both], floats(&[])).unwrap();
    b.output("total", total);
    image_of(&b.finish().unwrap(), &Options::default())
}

#[test]
fn after_erasure_the_peak_counts_every_piece_once() {
    let summary = summary(&joined("x"));
    let arena = &summary.methods[0].arena_summaries[0];
    assert_eq!((arena.bytes, arena.lower_bound, arena.optimal), (68, 68, true));
    assert_eq!((arena.peak.step, arena.peak.bytes), (3, 68), "at the sum, which reads both pieces");
    assert_eq!(arena.peak.live.iter().map(|tensor| tensor.bytes).collect::<Vec<_>>(), [32, 32, 4]);
}

#[test]
fn a_foreign_program_with_nops_has_a_peak_too() {
    let summary = summary(&nops::shuffle(2));
    let arena = &summary.methods[0].arena_summaries[0];
    assert_eq!((arena.bytes, arena.peak.bytes, arena.lower_bound), (128, 96, 96));
}

#[test]
fn no_lifetime_passes_the_last_step_and_the_live_tensors_add_up_to_the_peak() {
    for seed in 0..100 {
        let summary = summary(&image_of(&random::graph(seed), &quick()));
        let (steps, arena) =
            (summary.methods[0].instructions.len() + 2, &summary.methods[0].arena_summaries[0]);
        assert!(arena.occupants.iter().all(|tensor| tensor.steps.end <= steps), "seed {seed}");
        assert_eq!(
            arena.peak.live.iter().map(|tensor| tensor.bytes).sum::<u64>(),
            arena.peak.bytes
        );
        assert!(arena.peak.bytes <= arena.bytes && arena.lower_bound <= arena.bytes, "seed {seed}");
        assert_eq!(arena.state_bytes, 128, "seed {seed}");
    }
}

#[test]
fn every_byte_that_an_instruction_touches_is_in_the_report_at_that_step() {
    for seed in 0..100 {
        let summary = summary(&image_of(&random::graph(seed), &quick()));
        let (method, arena) = (&summary.methods[0], &summary.methods[0].arena_summaries[0]);
        let moved: Vec<_> = method
            .instructions
            .iter()
            .filter(|it| it.operator == "move" || it.operator.contains("et_view"))
            .flat_map(|it| &it.results)
            .collect();
        for (step, instruction) in (1..).zip(&method.instructions) {
            let touched = instruction
                .arguments
                .iter()
                .chain(&instruction.results)
                .filter(|value| !moved.contains(value));
            for tensor in touched
                .filter_map(|&value| method.tensors.iter().find(|tensor| tensor.value == value))
            {
                let Some(start) = tensor.offset else { continue };
                let live: Vec<_> =
                    arena.occupants.iter().filter(|it| it.steps.contains(&step)).collect();
                let is_reported =
                    |byte| live.iter().any(|it| (it.offset..it.offset + it.bytes).contains(&byte));
                assert!(
                    (start..start + tensor.bytes.unwrap() as u64).all(is_reported),
                    "seed {seed}: {}",
                    instruction.text
                );
            }
        }
    }
}

#[test]
fn a_method_runs_in_exactly_the_total_ram_that_is_reported_and_in_no_less() {
    let (graph, x) = (random::graph(3), Random(0).elements());
    let expected =
        with_method(&image_of(&graph, &oracle()), |method| call(method, &[(&random::SHAPE, &x)]));
    let program = image_of(&graph, &Options::default());
    let reported = &summary(&program).methods[0];
    let sizes = [
        reported.arena_bytes as usize,
        reported.table_bytes.unwrap(),
        reported.scratch_bytes.unwrap(),
    ];
    assert_eq!(reported.total_ram_bytes, Some(sizes.iter().sum::<usize>() as u64));

    let bytes = Bytes::copy_of(&program.to_bytes()).unwrap();
    let meta = runtime::Program::parse(&bytes).unwrap().method("forward").unwrap();
    let run_in = |[arena, tables, scratch]: [usize; 3], junk: u8| {
        let [mut arena_bytes, mut scratch_bytes] =
            [(); 2].map(|()| Box::new(Aligned([junk; 1 << 16])));
        let mut table_bytes = Box::new(Aligned([MaybeUninit::new(junk); 1 << 16]));
        let arenas = &mut [&mut arena_bytes.0[..arena]];
        let memory = MemoryManager::new(&mut table_bytes.0[..tables], arenas)
            .with_scratch(&mut scratch_bytes.0[..scratch]);
        Method::load(meta, ops::ALL, memory)
            .map(|mut method| call(&mut method, &[(&random::SHAPE, &x)]))
    };
    for junk in [0x00, 0x7F, 0xFF] {
        assert_eq!(run_in(sizes, junk), Ok(expected.clone()));
    }
    for part in (0..3).filter(|&part| sizes[part] > 0) {
        let mut fewer = sizes;
        fewer[part] -= 1;
        let named = match run_in(fewer, 0).unwrap_err() {
            LoadError::ArenaTooSmall { .. } => 0,
            LoadError::TablesTooSmall { .. } => 1,
            LoadError::ScratchTooSmall { .. } => 2,
            other => panic!("{other}"),
        };
        assert_eq!(named, part);
    }
}

#[test]
fn names_stay_text_in_the_page() {
    let hostile = "</title><script>alert('x')</script>";
    let page = Page::new([(hostile, &summary(&joined(hostile)))]).to_string();
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains("&#60;script&#62;alert(&#39;x&#39;)"));
}

#[test]
fn the_trace_has_a_slice_for_each_instruction_and_each_tensor() {
    let (summary, mut trace) = (summary(&joined("x")), Vec::new());
    summary.write_trace(&mut trace).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let slices: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    assert_eq!(slices.len(), 3 + 4);
    let input = slices.iter().find(|slice| slice["name"] == "x").unwrap();
    assert_eq!((&input["ts"], &input["dur"]), (&0.into(), &2.into()));
}

/// The second of two conds puts its results on the first one's, as stock ExecuTorch does.
fn corrupt() -> Program {
    let mut program = image_of(&siblings(), &oracle());
    let method = &mut program.methods[0];
    let results = moved(method);
    let offset = bytes_of(method, results[0]).start;
    let Value::Tensor(tensor) = &mut method.values[results[2]] else { panic!("it is no tensor") };
    tensor.allocation.as_mut().unwrap().offset = offset;
    program
}

#[test]
fn a_corrupting_overlap_is_a_fault_from_the_write_to_the_read() {
    let (program, right) = (corrupt(), summary(&image_of(&siblings(), &Options::default())));
    let (wrong, first) = (summary(&program), moved(&program.methods[0])[0]);
    let [fault] = &wrong.methods[0].faults[..] else { panic!("{:?}", wrong.methods[0].faults) };
    assert_eq!(fault.bytes, bytes_of(&program.methods[0], first));
    let operator = |step: usize| &wrong.methods[0].instructions[step - 1].operator;
    assert_eq!(
        [fault.steps.start, fault.steps.end - 1].map(operator),
        ["aten::add.Scalar_out", "aten::sub.out"]
    );
    assert!(right.methods[0].faults.is_empty());
    assert_eq!(
        right.methods[0].regions.iter().map(|region| region.kind).collect::<Vec<_>>(),
        [RegionKind::Arm; 4]
    );
}

#[test]
#[ignore = "needs `chromium` on the PATH"]
fn in_chromium_the_programs_stand_side_by_side_and_a_fault_is_red_and_explains_itself() {
    const PROBE: &str = "<script>
        const fault = document.querySelector('rect.fault');
        fault.dispatchEvent(new MouseEvent('mouseover', { bubbles: true }));
        const [left, right] = [...document.querySelectorAll('article')].map(it => it.getBoundingClientRect());
        document.body.textContent = [
            getComputedStyle(fault).fill, left.right <= right.left && left.top == right.top,
            performance.getEntriesByType('resource').length, details.textContent,
        ].join('|');
    </script>";
    let (wrong, right) =
        (summary(&corrupt()), summary(&joined("<img src=x onerror=document.write(1)>")));
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    std::fs::write(&page, format!("{}{PROBE}", Page::new([("wrong", &wrong), ("right", &right)])))
        .unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // Chromium refuses to start its sandbox as root.
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    chromium.args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    let shown = String::from_utf8(chromium.arg(&page).output().unwrap().stdout).unwrap();
    assert!(shown.contains("rgb(224, 30, 30)|true|0|error[overwritten]"), "{shown}");
}
