//! The verifier rejects a program whose windows or schedules have been changed.

use arenite_runtime::ops::bands::{ADVANCE, BEGIN, DEAL, DUE, PUT, SLIDE};
use arenite_runtime::{Bytes, Operator, Scalar, ops};

use super::networks::{Block, graph};
use super::{SAME, fitted, streams, wide};
use crate::image::{Instruction, Program, Tensor, Value};
use crate::verify::{Verdict, verify};
use crate::{Constant, Ram, Stream, Target};

/// The argument at this position in each call of an operator.
pub(super) fn arguments(program: &Program, of: &Operator, position: usize) -> Vec<usize> {
    let calls =
        program.methods[0].instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Kernel { operator, args } if operator == of.name() => Some(args[position]),
            _ => None,
        });
    calls.collect()
}

pub(super) fn tensor(program: &mut Program, value: usize) -> &mut Tensor {
    let Value::Tensor(tensor) = &mut program.methods[0].values[value] else { panic!() };
    tensor
}

fn is_rejected(program: &Program, mutate: impl FnOnce(&mut Program)) -> bool {
    let mut mutant = program.clone();
    mutate(&mut mutant);
    let bytes = Bytes::copy_of(&mutant.to_bytes()).unwrap();
    let report = verify(&arenite_runtime::Program::parse(&bytes).unwrap(), ops::ALL).unwrap();
    report.verdict == Verdict::Violation
}

fn banded() -> [Program; 3] {
    let upsampled =
        [Block::Dense(32, SAME), Block::Upsample(2), Block::Residual(1), Block::Dense(1, SAME)];
    [
        fitted(&wide(), Some(Ram::Least)),
        fitted(&graph([1, 1, 32, 32], &upsampled, true), Some(Ram::Least)),
        streams::streamed(&wide(), Stream::Feed { axis: 2, rows: 4 }, Target::Mcu),
    ]
    .map(|program| program.unwrap().into_image())
}

#[test]
fn a_window_that_is_moved_onto_another_is_not_proved() {
    let sliding = streams::streamed(&wide(), Stream::Slide { axis: 2, frames: 1 }, Target::Mcu);
    for program in banded().into_iter().chain([sliding.unwrap().into_image()]) {
        let windows = [ADVANCE, SLIDE].map(|it| arguments(&program, &it, 0)).concat();
        assert!(windows.len() >= 3 && !is_rejected(&program, |_| {}));
        for (&moved, &onto) in windows.iter().zip(windows.iter().cycle().skip(1)) {
            assert!(is_rejected(&program, |it| tensor(it, moved).allocation =
                tensor(it, onto).allocation));
        }
    }
}

#[test]
fn a_window_with_a_row_less_is_not_proved() {
    for program in banded() {
        for window in arguments(&program, &ADVANCE, 0) {
            let rows = tensor(&mut program.clone(), window).sizes.iter().position(|&size| size > 1);
            assert!(is_rejected(&program, |it| tensor(it, window).sizes[rows.unwrap()] -= 1));
        }
    }
}

#[test]
fn a_schedule_with_another_period_or_layout_is_not_proved() {
    const PERIOD_PLANES_AND_RUN: [usize; 3] = [1, 3, 4];
    for program in banded() {
        for schedule in [ADVANCE, PUT, DEAL].map(|it| arguments(&program, &it, 1)).concat() {
            for word in PERIOD_PLANES_AND_RUN {
                assert!(is_rejected(&program, |it| add_to_word(it, schedule, word, 1)), "{word}");
            }
        }
    }
}

#[test]
fn a_window_that_is_a_row_late_or_has_other_padding_is_not_proved() {
    const FIRST_AND_PADDING: [usize; 2] = [0, 5];
    let [program, _, fed] = banded();
    for program in [program, fed] {
        for schedule in arguments(&program, &ADVANCE, 1) {
            for word in FIRST_AND_PADDING {
                assert!(is_rejected(&program, |it| add_to_word(it, schedule, word, 1)), "{word}");
            }
        }
        for reader in arguments(&program, &DUE, 0) {
            assert!(is_rejected(&program, |it| add_to_word(it, reader, 0, -1)));
        }
    }
}

#[test]
fn a_loop_that_is_shared_out_otherwise_among_the_calls_is_not_proved() {
    let [.., fed] = banded();
    for value in (1..4).flat_map(|position| arguments(&fed, &BEGIN, position)) {
        let Value::Scalar(count) = fed.methods[0].values[value] else { panic!() };
        let fewer = Value::Scalar(Scalar::Int(count.to_i64() - 1));
        assert!(is_rejected(&fed, |it| it.methods[0].values[value] = fewer));
    }
}

fn add_to_word(program: &mut Program, schedule: usize, word: usize, amount: i32) {
    let data = &mut tensor(program, schedule).data;
    let mut words = data.as_ref().unwrap().to_vec::<i32>().unwrap();
    words[word] += amount;
    *data = Some(Constant::new(&[words.len()], &words).unwrap());
}
