//! What plans look like for small programs whose best plan is known.

mod banks;
mod control_flow;
mod errors;
mod overlap;
mod scale;
mod wishes;

use std::cell::Cell;

use arenite_planner::{
    BankId, Buffer, BufferId, Options, Plan, PlanError, Problem, Step, StepId, Wish, Within, check,
    plan,
};

/// A problem under construction. Its steps are numbered as they are made.
#[derive(Default)]
struct Sketch {
    problem: Problem,
    steps: Cell<usize>,
}

impl Sketch {
    fn buffers<const N: usize>(&mut self, sizes: [u64; N]) -> [BufferId; N] {
        sizes.map(|bytes| self.problem.buffer(Buffer::new(bytes, 4)))
    }

    fn id(&self) -> StepId {
        StepId::new(self.steps.replace(self.steps.get() + 1))
    }

    fn op(&self, reads: &[BufferId], output: BufferId) -> Step {
        Step::op(self.id()).reads(reads.iter().copied()).writes([output])
    }

    fn in_place(&self, reads: &[BufferId], output: BufferId) -> Step {
        self.op(reads, output).wish(Wish::in_place(output, reads.iter().copied()))
    }

    fn slice(&self, outer: BufferId, offset: u64, inner: BufferId) -> Step {
        self.op(&[outer], inner).wish(Wish::erase([Within { inner, outer, offset }]))
    }

    fn cat(&self, parts: &[(BufferId, u64)], outer: BufferId) -> Step {
        let pieces = parts.iter().map(|&(inner, offset)| Within { inner, outer, offset });
        self.op(&[], outer).reads(parts.iter().map(|part| part.0)).wish(Wish::erase(pieces))
    }

    fn copy(&self, from: BufferId, to: BufferId) -> Step {
        self.cat(&[(from, 0)], to)
    }

    /// Each arm computes its buffer from `reads`, and binds `result` to it.
    fn cond(&self, reads: &[BufferId], arms: [BufferId; 2], result: BufferId) -> Step {
        let arm = |output| vec![self.op(reads, output), Step::bind(self.id(), result, output)];
        Step::branch(self.id(), arms.map(arm).to_vec())
    }

    fn try_plan(&mut self, body: Vec<Step>, outputs: &[BufferId]) -> Result<Plan, PlanError> {
        outputs.iter().for_each(|&output| self.problem.output(output));
        self.problem.set_body(body);
        let plan = plan(&self.problem, &Options::default())?;
        assert_eq!(check(&self.problem, &plan), Ok(()));
        Ok(plan)
    }

    fn plan(&mut self, body: Vec<Step>, outputs: &[BufferId]) -> Plan {
        self.try_plan(body, outputs).unwrap()
    }
}

fn surviving(plan: &Plan) -> Vec<usize> {
    plan.steps().iter().map(|step| step.index()).collect()
}

/// The bank that is too small, what it lacks, the step at its peak, and what is live there.
fn misfit(result: Result<Plan, PlanError>) -> (BankId, u64, Option<StepId>, Vec<BufferId>) {
    match result {
        Err(PlanError::DoesNotFit { bank, shortfall, step, live, .. }) => {
            (bank, shortfall, step, live)
        }
        other => panic!("no bank is too small: {other:?}"),
    }
}

#[test]
fn an_empty_problem_needs_no_bytes() {
    let mut s = Sketch::default();
    let [untouched] = s.buffers([64]);
    let plan = s.plan(Vec::new(), &[]);
    assert_eq!((plan.arena_bytes(), plan.offset(untouched)), (0, None));
    assert!(plan.is_optimal());
}

#[test]
fn a_buffer_reuses_the_bytes_of_one_that_has_died() {
    let mut s = Sketch::default();
    let [a, b, c] = s.buffers([64, 32, 64]);
    s.problem.input(a);
    let plan = s.plan(vec![s.op(&[a], b), s.op(&[b], c)], &[c]);
    assert_eq!(plan.arena_bytes(), 96);
    assert!(plan.is_optimal());
}

#[test]
fn the_bound_counts_padding() {
    let mut s = Sketch::default();
    let flags = [1; 3].map(|bytes| s.problem.buffer(Buffer::new(bytes, 16)));
    flags.iter().for_each(|&flag| s.problem.input(flag));
    let plan = s.plan(Vec::new(), &flags);
    assert_eq!((plan.peak().bytes, plan.lower_bound(), plan.arena_bytes()), (3, 48, 48));
}

#[test]
fn dead_state_is_not_lent_to_strangers() {
    let mut s = Sketch::default();
    let [state, small, stranger] = s.buffers([64, 4, 64]);
    s.problem.state(state);
    let body = vec![s.op(&[state], small), s.op(&[], stranger), s.op(&[small], state)];
    assert_eq!(s.plan(body, &[]).arena_bytes(), 132);
}
