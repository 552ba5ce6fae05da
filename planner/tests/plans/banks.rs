use arenite_planner::{Bank, PlanError, Step, StepId};

use crate::{Sketch, misfit, surviving};

#[test]
fn nothing_spills_while_the_best_bank_has_room() {
    let mut s = Sketch::default();
    [96, 1024].into_iter().for_each(|bytes| _ = s.problem.bank(Bank::new(bytes, 4)));
    let [a, b, c] = s.buffers([64, 32, 64]);
    let plan = s.plan(vec![s.op(&[], a), s.op(&[a], b), s.op(&[b], c)], &[c]);
    assert_eq!(plan.arenas().iter().map(|arena| arena.bytes).collect::<Vec<_>>(), [96, 0]);
}

#[test]
fn the_hottest_buffer_gets_the_best_bank() {
    let mut s = Sketch::default();
    let [fast, slow] = [64, 1024].map(|bytes| s.problem.bank(Bank::new(bytes, 4)));
    let [cold, hot] = s.buffers([64; 2]);
    let read = |buffer| Step::op(s.id()).reads([buffer]);
    let looped = Step::repeat(s.id(), vec![read(hot)], Vec::new());
    let plan = s.plan(vec![s.op(&[], cold), s.op(&[cold], hot), looped, read(cold)], &[]);
    assert_eq!((plan.bank(hot), plan.bank(cold)), (Some(fast), Some(slow)));
    assert_eq!(plan.peak().bytes, 128);
}

#[test]
fn a_hot_buffer_gives_way_when_nothing_else_fits() {
    let mut s = Sketch::default();
    let [fast, slow] = [64, 16].map(|bytes| s.problem.bank(Bank::new(bytes, 4)));
    let [hot, large] = s.buffers([16, 64]);
    let plan = s.plan(vec![s.op(&[], hot), s.op(&[hot], large)], &[]);
    assert_eq!((plan.bank(hot), plan.bank(large)), (Some(slow), Some(fast)));
}

#[test]
fn pins_and_bars_outrank_preferences_and_wishes() {
    let mut s = Sketch::default();
    let [first, second] = [1024; 2].map(|bytes| s.problem.bank(Bank::new(bytes, 4)));
    let [x, view] = s.buffers([64; 2]);
    s.problem.pin(x, first);
    s.problem.bar(view, first);
    let plan = s.plan(vec![s.op(&[], x), s.slice(x, 0, view)], &[view]);
    assert_eq!((plan.bank(x), plan.bank(view)), (Some(first), Some(second)));
}

#[test]
fn a_bank_aligns_its_buffers() {
    let mut s = Sketch::default();
    s.problem.bank(Bank::new(1024, 32));
    let [a, b] = s.buffers([4; 2]);
    let plan = s.plan(vec![s.op(&[], a), s.op(&[a], b)], &[b]);
    assert_eq!((plan.offset(a), plan.offset(b), plan.arena_bytes()), (Some(0), Some(32), 64));
}

#[test]
fn a_reserved_bank_holds_only_state_and_what_is_tied_to_it() {
    let mut s = Sketch::default();
    let kept = s.problem.bank(Bank::new(1024, 4).reserved());
    let working = s.problem.bank(Bank::new(1024, 4));
    let [state, new, temporary] = s.buffers([64; 3]);
    s.problem.state(state);
    s.problem.pin(state, kept);
    let plan =
        s.plan(vec![s.op(&[state], temporary), s.op(&[temporary], new), s.copy(new, state)], &[]);
    assert_eq!((plan.bank(new), plan.bank(temporary)), (Some(kept), Some(working)));
    assert_eq!(surviving(&plan), [0, 1]);
}

#[test]
fn a_wish_gives_way_when_its_block_fits_no_bank() {
    let mut s = Sketch::default();
    [64, 64].into_iter().for_each(|bytes| _ = s.problem.bank(Bank::new(bytes, 4)));
    let [a, tail, b, both] = s.buffers([64, 16, 32, 48]);
    let body =
        vec![s.op(&[], a), s.slice(a, 48, tail), s.op(&[], b), s.cat(&[(tail, 0), (b, 16)], both)];
    assert!(s.try_plan(body, &[both]).is_ok());
}

#[test]
fn a_miss_names_the_shortfall_the_step_and_the_live_buffers() {
    let mut s = Sketch::default();
    let bank = s.problem.bank(Bank::new(100, 4));
    let [a, b, c] = s.buffers([16, 48, 64]);
    let result = s.try_plan(vec![s.op(&[], a), s.op(&[a], b), s.op(&[b], c)], &[c]);
    let step = Some(StepId::new(2));
    assert_eq!(misfit(result), (bank, 12, step, vec![b, c]));
}

#[test]
fn a_buffer_barred_from_every_bank_is_an_error() {
    let mut s = Sketch::default();
    let bank = s.problem.bank(Bank::new(100, 4));
    let [buffer] = s.buffers([16]);
    s.problem.bar(buffer, bank);
    assert_eq!(s.try_plan(vec![s.op(&[], buffer)], &[]), Err(PlanError::NoBank { buffer }));
}
