//! Programs in bands give the bits of their plain programs, under any ceiling.

mod mutants;
mod networks;
mod streams;

use arenite_runtime::{Bytes, Model, Tensor, ops};
use networks::{Block, block, graph, noise};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::graph::Graph;
use crate::{Bank, Budget, Compiled, Error, Options, Ram, Target, compile};

const SAME: (usize, usize, usize, usize) = (3, 1, 1, 1);

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn load(program: &Compiled) -> Model {
    Model::load(Bytes::copy_of(&program.to_bytes()).unwrap(), "forward", ops::ALL).unwrap()
}

fn call(model: &mut Model, shape: [usize; 4], input: &[f32]) -> Vec<f32> {
    model.set_input(0, Tensor::new(&shape, input).unwrap()).unwrap();
    model.execute_checked().unwrap();
    model.output_tensor(0).unwrap().data().unwrap().to_vec()
}

/// For floats, a plain program may keep PyTorch's layout, whose kernels sum in another order.
fn keeps_layout(program: Compiled) -> bool {
    format!("{:?}", program.into_image().methods[0].instructions).contains("aten::convolution")
}

fn fitted(graph: &Graph, ram: Option<Ram>) -> Result<Compiled> {
    compile(
        [("forward", graph.clone())],
        &Options { target: Target::Mcu, ram, ..Options::default() },
    )
}

/// Of a second call, which finds what the first left in the arena.
fn answer(program: &Compiled, shape: [usize; 4]) -> Vec<f32> {
    let (mut model, len) = (load(program), shape.iter().product());
    call(&mut model, shape, &noise(len + 1)[1..]);
    call(&mut model, shape, &noise(len))
}

fn arena(program: &Compiled) -> u64 {
    program.footprints().map(|it| it.arena_bytes).sum()
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn a_network_has_the_same_bits_under_any_budget(
        shape in prop_oneof![3 => [1..3_usize, 1..4, 16..40, 5..12], 1 => [1..2_usize, 1..4, 1..2, 90..200]],
        blocks in prop::collection::vec(block(), 2..6),
        (is_quantized, share) in (any::<bool>(), 0.0..1.0),
    ) {
        let widening = Block::Dense(16, SAME);
        let graph = graph(shape, &[&[widening], &blocks[..]].concat(), is_quantized);
        let Err(Error::TooLittleRam { least, .. }) = fitted(&graph, Some(Ram::AtMost(1))) else { panic!() };
        let plain = fitted(&graph, None).unwrap();
        let between = least + (share * arena(&plain).saturating_sub(least) as f64) as u64;
        let kept_layout = !is_quantized && keeps_layout(fitted(&graph, None).unwrap());
        let want = answer(&plain, shape);
        for ram in [Ram::Least, Ram::AtMost(least), Ram::AtMost(between)] {
            for (got, want) in answer(&fitted(&graph, Some(ram)).unwrap(), shape).into_iter().zip(&want) {
                prop_assert!(got == *want || kept_layout && (got - want).abs() < 1e-4, "{got} for {want}");
            }
        }
    }
}

#[test]
fn a_wide_image_between_two_layers_is_never_whole() {
    let shape = [1, 1, 64, 64];
    for is_quantized in [false, true] {
        let blocks = [Block::Dense(32, SAME), Block::Depthwise(SAME), Block::Dense(1, SAME)];
        let graph = graph(shape, &blocks, is_quantized);
        let [plain, least] = [None, Some(Ram::Least)].map(|ram| fitted(&graph, ram).unwrap());
        assert!(4 * arena(&least) < arena(&plain), "{} of {}", arena(&least), arena(&plain));
        let roomy = fitted(&graph, Some(Ram::AtMost(1 << 20))).unwrap();
        assert_eq!(roomy.to_bytes(), plain.to_bytes());
    }
}

#[test]
fn a_chain_runs_through_upsampling() {
    for upsampling in [Block::Upsample(2), Block::Transposed(2)] {
        let blocks =
            [Block::Dense(32, SAME), upsampling, Block::Depthwise(SAME), Block::Dense(1, SAME)];
        let (shape, graph) = ([1, 1, 32, 32], graph([1, 1, 32, 32], &blocks, true));
        let [plain, least] = [None, Some(Ram::Least)].map(|ram| fitted(&graph, ram).unwrap());
        assert!(3 * arena(&least) < arena(&plain), "{} of {}", arena(&least), arena(&plain));
        assert_eq!(answer(&least, shape), answer(&plain, shape));
    }
}

fn wide() -> Graph {
    let blocks = [
        Block::Dense(16, SAME),
        Block::Depthwise(SAME),
        Block::Dense(16, SAME),
        Block::Dense(1, SAME),
    ];
    graph([1, 1, 32, 32], &blocks, true)
}

#[test]
fn each_budget_that_a_program_notes_can_be_met_and_buys_time() {
    let bytes = Bytes::copy_of(&fitted(&wide(), Some(Ram::Least)).unwrap().to_bytes()).unwrap();
    let budgets = Budget::read(&arenite_runtime::Program::parse(&bytes).unwrap());
    assert!(
        budgets.is_sorted_by(|a, b| a.ram_bytes < b.ram_bytes && a.work_percent >= b.work_percent)
    );
    assert!(budgets[0].work_percent > 100 && budgets[budgets.len() - 1].work_percent == 100);
    for budget in budgets {
        assert!(
            arena(&fitted(&wide(), Some(Ram::AtMost(budget.ram_bytes))).unwrap())
                < budget.ram_bytes
        );
    }
}

#[test]
fn line_buffers_go_to_the_fast_bank() {
    let banks = vec![Bank::new("fast", 6000), Bank::new("slow", 1 << 20)];
    let options =
        Options { target: Target::Mcu, ram: Some(Ram::Least), banks, ..Options::default() };
    let program = compile([("forward", wide())], &options).unwrap().into_image();
    let (windows, method) =
        (mutants::arguments(&program, &ops::bands::ADVANCE, 0), &program.methods[0]);
    assert!(windows.len() >= 3 && method.arenas[1] > 0);
    assert!(
        windows.iter().all(|&it| mutants::tensor(&mut program.clone(), it)
            .allocation
            .unwrap()
            .arena
            == 0)
    );
}

#[test]
fn a_call_can_pause_between_rows() {
    let [plain, least] = [None, Some(Ram::Least)].map(|ram| fitted(&wide(), ram).unwrap());
    let (mut model, shape, mut pauses) = (load(&least), [1, 1, 32, 32], 0);
    model.set_input(0, Tensor::new(&shape, &noise(32 * 32)).unwrap()).unwrap();
    while model.execute_at_most(10).unwrap() != arenite_runtime::Progress::Finished {
        pauses += 1;
    }
    assert!(pauses > 32);
    assert_eq!(model.output_tensor(0).unwrap().data::<f32>().unwrap(), answer(&plain, shape));
}
