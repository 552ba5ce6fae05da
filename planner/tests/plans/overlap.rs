use arenite_planner::{Bank, Options, Step, StepId, Violation, check, plan};

use crate::{Sketch, misfit, surviving};

#[test]
fn an_output_runs_into_its_input_from_its_lead() {
    let mut s = Sketch::default();
    let [x, y] = s.buffers([64, 64]);
    s.problem.input(x);
    let plan = s.plan(vec![s.op(&[x], y).overlap(y, x, 8)], &[y]);
    assert_eq!((plan.offset(y), plan.offset(x)), (Some(0), Some(8)));
    assert_eq!((plan.arena_bytes(), plan.lower_bound(), surviving(&plan)), (72, 72, vec![0]));
    assert_eq!((&plan.peak().buffers[..], plan.peak().bytes), (&[x, y][..], 72));
    assert_eq!(plan.lifetime(x), plan.lifetime(y));

    s.problem.set_body(vec![s.op(&[x], y).overlap(y, x, 9)]);
    assert!(matches!(check(&s.problem, &plan), Err(Violation::Overlap { .. })));
}

#[test]
fn a_chain_moves_down_until_it_is_cheaper_to_start_again_from_the_top() {
    let arena = |links| {
        let mut s = Sketch::default();
        let values = s.buffers([64; 13]);
        s.problem.input(values[0]);
        let link =
            |at: usize| s.op(&[values[at]], values[at + 1]).overlap(values[at + 1], values[at], 8);
        let plan = s.plan((0..links).map(link).collect(), &[values[links]]);
        (plan.arena_bytes(), plan.is_optimal())
    };
    assert_eq!([arena(3), arena(12)], [(88, true), (128, true)]);
}

#[test]
fn only_the_one_input_that_dies_is_overlapped() {
    let mut s = Sketch::default();
    let [x, other, scratch, y] = s.buffers([64, 32, 16, 128]);
    [x, other].into_iter().for_each(|input| s.problem.input(input));
    let step = s.op(&[x, other], y).writes([scratch]).overlap(y, x, 8);
    assert_eq!(s.plan(vec![step.clone()], &[y]).arena_bytes(), 128 + 32 + 16);
    assert_eq!(s.plan(vec![step], &[x, y]).arena_bytes(), 128 + 32 + 16 + 64);
}

#[test]
fn a_full_bank_names_the_output_and_its_step() {
    let mut s = Sketch::default();
    let [x, y] = s.buffers([64, 64]);
    let bank = s.problem.bank(Bank::new(68, 4));
    s.problem.input(x);
    let step = Some(StepId::new(0));
    let result = s.try_plan(vec![s.op(&[x], y).overlap(y, x, 8)], &[y]);
    assert_eq!(misfit(result), (bank, 4, step, vec![x, y]));
}

#[test]
fn overlap_is_switched_off_with_working_in_place() {
    let mut s = Sketch::default();
    let [x, y] = s.buffers([64, 64]);
    s.problem.set_body(vec![Step::op(s.id()).reads([x]).writes([y]).overlap(y, x, 8)]);
    let mut options = Options::default();
    options.in_place = false;
    assert_eq!(plan(&s.problem, &options).unwrap().arena_bytes(), 128);
}
