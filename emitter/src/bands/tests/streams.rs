//! Programs that take their input in pieces give the bits of the plain program for the whole.

use arenite_runtime::DType;
use proptest::prelude::*;

use super::networks::{Block, block, graph, noise};
use super::{SAME, arena, call, fitted, keeps_layout, load, seeded, wide};
use crate::error::Result;
use crate::graph::{Builder, Constant, Graph, TensorType};
use crate::{Compiled, Error, Options, Stream, Target, compile};

pub(super) fn streamed(graph: &Graph, stream: Stream, target: Target) -> Result<Compiled> {
    compile(
        [("forward", graph.clone())],
        &Options { target, stream: Some(stream), ..Options::default() },
    )
}

/// Some rows along an axis of a tensor that is three times as long as `shape` there.
fn rows(mut shape: [usize; 4], axis: usize, start: usize, count: usize) -> ([usize; 4], Vec<f32>) {
    let (run, all) =
        (shape[axis + 1..].iter().product::<usize>(), noise(3 * shape.iter().product::<usize>()));
    let planes = all.chunks(3 * shape[axis] * run);
    shape[axis] = count;
    (shape, planes.flat_map(|plane| &plane[start * run..][..count * run]).copied().collect())
}

/// Makes calls on three windows' worth, twice with a reset between, and compares each that is ready.
fn compare(graph: &Graph, shape: [usize; 4], stream: Stream, target: Target) {
    let (Stream::Feed { axis, rows: step } | Stream::Slide { axis, frames: step }) = stream;
    let plain =
        compile([("forward", graph.clone())], &Options { target, ..Options::default() }).unwrap();
    let program = streamed(graph, stream, target).unwrap();
    let (mut whole, mut model, size) = (load(&plain), load(&program), shape[axis]);
    let (calls, tolerance) =
        (program.streaming().unwrap().calls, if keeps_layout(plain) { 1e-4 } else { 0.0 });
    for length in [size + size / 2, 3 * size] {
        for nth in 0..length / step {
            let (piece, input) = rows(shape, axis, nth * step, step);
            let got = call(&mut model, piece, &input);
            let is_feed = matches!(stream, Stream::Feed { .. });
            if (nth + 1).is_multiple_of(calls) || !is_feed && nth >= calls && nth % 5 == 0 {
                let want =
                    call(&mut whole, shape, &rows(shape, axis, (nth + 1) * step - size, size).1);
                assert_eq!(got.len(), want.len());
                let differs = got
                    .iter()
                    .zip(&want)
                    .find(|(got, want)| (*got - *want).abs() > tolerance || got.is_nan());
                assert_eq!(differs, None, "in call {nth}");
            }
        }
        model.reset().unwrap();
    }
}

fn target() -> impl Strategy<Value = Target> {
    prop_oneof![Just(Target::Portable), Just(Target::Host), Just(Target::Mcu)]
}

fn network(blocks: &[Block], shape: [usize; 4], is_quantized: bool) -> Graph {
    graph(shape, &[&[Block::Dense(8, SAME)], blocks].concat(), is_quantized)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn an_image_that_is_fed_gives_the_same_bits(
        (batch, channels, rows, calls, width) in (1..3_usize, 1..4_usize, 1..5_usize, 4..9_usize, 5..9_usize),
        blocks in prop::collection::vec(block(), 1..5),
        (is_quantized, target, axis) in (any::<bool>(), target(), prop_oneof![3 => Just(2), 1 => Just(3)]),
    ) {
        let mut shape = [batch, channels, width, width];
        shape[axis] = rows * calls;
        compare(&network(&blocks, shape, is_quantized), shape, Stream::Feed { axis, rows }, target);
    }

    #[test]
    fn a_window_that_slides_gives_the_same_bits(
        (batch, channels, size, width, least) in (1..3_usize, 1..4_usize, 20..48_usize, 1..5_usize, 1..5_usize),
        blocks in prop::collection::vec(block(), 1..5),
        (is_quantized, target, axis) in (any::<bool>(), target(), 2..4_usize),
    ) {
        let mut shape = [batch, channels, width, width];
        shape[axis] = size;
        let graph = network(&blocks, shape, is_quantized);
        let mut steps = (least..size).map(|frames| Stream::Slide { axis, frames });
        let stream = steps.find(|&it| !matches!(streamed(&graph, it, target), Err(Error::Stream(_))));
        compare(&graph, shape, stream.unwrap(), target);
    }
}

#[test]
fn an_image_that_is_fed_is_never_whole() {
    let blocks =
        [Block::Dense(8, (3, 2, 1, 1)), Block::Depthwise((3, 2, 1, 1)), Block::Max((2, 2, 1, 0))];
    let fed = streamed(
        &graph([1, 3, 64, 64], &blocks, true),
        Stream::Feed { axis: 2, rows: 1 },
        Target::Mcu,
    );
    assert!(arena(&fed.unwrap()) < 3 * 64 * 64 / 2);
}

#[test]
fn only_new_frames_and_padded_edges_are_computed() {
    let work = |padding| {
        let blocks = [Block::Dense(8, (3, 1, 1, padding)), Block::Dense(8, (3, 1, 1, padding))];
        let program = streamed(
            &graph([1, 8, 1, 100], &blocks, true),
            Stream::Slide { axis: 3, frames: 2 },
            Target::Mcu,
        );
        program.unwrap().streaming().unwrap().work.unwrap()
    };
    let (valid, padded) = (work(0), work(1));
    assert!(valid.edges == 0 && 45 * valid.new < valid.window, "{valid:?}");
    // One row is stale at each edge of the first layer, and two at each of the second.
    assert!(padded.edges > padded.new && padded.edges < 2 * padded.new, "{padded:?}");
}

#[test]
fn a_refusal_has_the_reason_and_the_nearest_that_can_work() {
    let strided =
        graph([1, 4, 48, 8], &[Block::Dense(8, (3, 2, 1, 0)), Block::Max((2, 2, 1, 0))], true);
    for (stream, words) in [
        (
            Stream::Feed { axis: 2, rows: 5 },
            "48 rows are no multiple of 5; try `--feed 2=4` or `--feed 2=6`",
        ),
        (Stream::Feed { axis: 2, rows: 0 }, "from 1 to 47 rows; try `--feed 2=1`"),
        (Stream::Feed { axis: 1, rows: 1 }, "need all of axis 1 at once; try `--feed 2=1`"),
        (Stream::Feed { axis: 7, rows: 2 }, "no axis 7; try `--feed 3=2`"),
        (Stream::Slide { axis: 0, frames: 4 }, "one row along axis 0; try `--slide 2=4`"),
        (
            Stream::Slide { axis: 2, frames: 6 },
            "4 frames at a time; try `--slide 2=4` or `--slide 2=8`",
        ),
    ] {
        let message = streamed(&strided, stream, Target::Mcu).unwrap_err().to_string();
        assert!(message.ends_with(words), "{message}");
    }
    assert!(fitted(&wide(), None).unwrap().streaming().is_none());
}

/// Adds each image's row sums, times another input, to its state.
fn accumulator() -> Graph {
    let mut b = Builder::new();
    let (image, gain) = (
        b.input("image", TensorType::new(DType::F32, [4, 2])),
        b.input("gain", TensorType::scalar(DType::F32)),
    );
    let total = b.weight("total", Constant::new(&[4, 1], &[0.0_f32; 4]).unwrap());
    let ones = b.constant(Constant::new(&[2, 1], &[1.0_f32; 2]).unwrap());
    let sums = b.call("mm", args![image, ones], TensorType::new(DType::F32, [4, 1])).unwrap();
    let next = b.mul(sums, gain).and_then(|it| b.add(total, it)).unwrap();
    b.assign(total, next).unwrap();
    b.output("total", next);
    b.finish().unwrap()
}

#[test]
fn a_fed_models_own_state_and_other_inputs_count_once_for_each_image() {
    use arenite_runtime::Tensor;
    let mut model =
        load(&streamed(&accumulator(), Stream::Feed { axis: 0, rows: 2 }, Target::Mcu).unwrap());
    let mut answers = Vec::new();
    for gain in [9.0_f32, 1.0, 9.0, 10.0] {
        model.set_input(0, Tensor::new(&[2, 2], &[1.0_f32, 2.0, 3.0, 4.0]).unwrap()).unwrap();
        model.set_input(1, Tensor::new(&[], &[gain]).unwrap()).unwrap();
        model.execute_checked().unwrap();
        answers.push(model.output_tensor(0).unwrap().data::<f32>().unwrap().to_vec());
    }
    assert_eq!(answers, [[0.0; 4], [3.0, 7.0, 3.0, 7.0], [0.0; 4], [33.0, 77.0, 33.0, 77.0]]);
    let sliding = streamed(&accumulator(), Stream::Slide { axis: 0, frames: 1 }, Target::Mcu);
    assert!(sliding.unwrap_err().to_string().contains("has state"));
}
