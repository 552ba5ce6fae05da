use arenite_planner::{Bank, Buffer, PlanError, Problem, Step, StepId};

use crate::Sketch;

#[test]
fn ids_of_another_problem_are_refused() {
    let buffer = Problem::new().buffer(Buffer::new(4, 4));
    let mut s = Sketch::default();
    assert_eq!(s.try_plan(vec![s.op(&[], buffer)], &[]), Err(PlanError::UnknownBuffer { buffer }));
    assert_eq!(s.try_plan(Vec::new(), &[buffer]), Err(PlanError::UnknownBuffer { buffer }));

    let bank = Problem::new().bank(Bank::new(4, 4));
    let mut s = Sketch::default();
    let [own] = s.buffers([4]);
    s.problem.pin(own, bank);
    assert_eq!(s.try_plan(Vec::new(), &[]), Err(PlanError::UnknownBank { bank }));
}

#[test]
fn two_steps_with_one_id_are_refused() {
    let step = StepId::new(7);
    let result = Sketch::default().try_plan(vec![Step::op(step), Step::op(step)], &[]);
    assert_eq!(result, Err(PlanError::DuplicateStep { step }));
}

#[test]
fn references_are_bound_and_buffers_are_written() {
    let mut s = Sketch::default();
    let (reference, [buffer], step) = (s.problem.reference(), s.buffers([4]), s.id());
    let written = s.try_plan(vec![s.op(&[], reference)], &[]);
    assert_eq!(written, Err(PlanError::WrittenReference { buffer: reference }));
    let bound = s.try_plan(vec![Step::bind(step, buffer, buffer)], &[]);
    assert_eq!(bound, Err(PlanError::NotAReference { step, buffer }));
}

#[test]
fn an_alignment_is_a_power_of_two() {
    for align in [0, 12] {
        let mut s = Sketch::default();
        s.problem.buffer(Buffer::new(4, align));
        assert_eq!(s.try_plan(Vec::new(), &[]), Err(PlanError::BadAlignment { align }));
    }
}

#[test]
fn problems_past_the_limits_are_refused() {
    let mut s = Sketch::default();
    s.buffers([u64::MAX; 2]);
    assert_eq!(s.try_plan(Vec::new(), &[]), Err(PlanError::TooLarge));

    let mut s = Sketch::default();
    (0..=64).for_each(|_| _ = s.problem.bank(Bank::new(4, 4)));
    assert_eq!(s.try_plan(Vec::new(), &[]), Err(PlanError::TooManyBanks));
}
