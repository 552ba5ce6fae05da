//! A method over many calls, on many threads, and after a call that did not end.

use std::sync::Barrier;
use std::thread;

use arenite::emitter::Target;
use arenite::runtime::{Bytes, Model, ProgramFiles, Progress, RunError, Tensor, ops};
use arenite::{Array, Call, Calls, Session};

use crate::common::random::{self, Random, SHAPE};
use crate::common::{image_of, quick};

fn files(seed: u64, target: Target) -> ProgramFiles {
    let mut options = quick();
    options.target = target;
    Bytes::copy_of(&image_of(&random::graph(seed), &options).to_bytes()).unwrap().into()
}

fn load(files: &ProgramFiles) -> Model {
    Model::load(files.clone(), "forward", ops::ALL).unwrap()
}

fn set_input(model: &mut Model, random: &mut Random) {
    model.set_input(0, Tensor::new(&SHAPE, &random.elements()).unwrap()).unwrap();
}

/// The bytes of every output of some calls.
fn calls(model: &mut Model, seed: u64, count: usize) -> Vec<u8> {
    let (mut random, mut bytes) = (Random(seed), Vec::new());
    for _ in 0..count {
        set_input(model, &mut random);
        model.execute().unwrap();
        (0..3).for_each(|at| bytes.extend(model.output_tensor(at).unwrap().bytes().unwrap()));
    }
    bytes
}

#[test]
fn eight_threads_with_their_own_instances_of_one_program_agree_with_a_serial_run() {
    for (seed, target) in [(1, Target::Portable), (2, Target::Host), (3, Target::Mcu)] {
        let (files, start) = (files(seed, target), Barrier::new(8));
        let serial: Vec<_> = (0..8).map(|nth| calls(&mut load(&files), nth, 500)).collect();
        assert_ne!(serial[0], serial[1]);
        thread::scope(|scope| {
            for (nth, expected) in (0..).zip(&serial) {
                let (files, start) = (&files, &start);
                scope.spawn(move || {
                    start.wait();
                    assert!(calls(&mut load(files), nth, 500) == *expected, "thread {nth}");
                });
            }
        });
    }
}

#[test]
fn wherever_a_call_is_stopped_a_reset_makes_it_as_new() {
    for seed in 0..5 {
        let mut model = load(&files(seed, Target::Portable));
        let fresh = calls(&mut model, 0, 2);
        for limit in 0.. {
            model.limit_steps(limit);
            set_input(&mut model, &mut Random(1));
            let Err(error) = model.execute() else { break };
            assert_eq!(error, RunError::StepLimit { limit });
            assert_eq!(model.output(0).err(), Some(RunError::NoOutputsYet));

            model.limit_steps(usize::MAX);
            set_input(&mut model, &mut Random(0));
            assert!(matches!(model.execute(), Ok(()) | Err(RunError::SpoiledState)));
            model.reset().unwrap();
            assert!(calls(&mut model, 0, 2) == fresh, "seed {seed}, stopped after {limit}");
        }
    }
}

#[test]
fn an_observed_call_keeps_to_the_step_limit_too() {
    let (mut model, mut seen) = (load(&files(0, Target::Portable)), 0);
    model.limit_steps(3);
    set_input(&mut model, &mut Random(0));
    assert_eq!(model.execute_observed(|_| seen += 1), Err(RunError::StepLimit { limit: 3 }));
    assert_eq!(seen, 3);
}

#[test]
fn a_call_that_fails_leaves_the_method_usable() {
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/forms/pt2_cache");
    let files =
        arenite::open_or_compile(format!("{case}/model.pt2"), &Default::default(), &quick());
    let call = &Calls::read(format!("{case}/calls.npz")).unwrap()[0];
    let mut session = Session::new(files.unwrap(), None).unwrap();
    // The cache has three rows, so the fourth call indexes past its end.
    let fill = |session: &mut Session| [(); 4].map(|()| session.call(call).ok());

    let first = fill(&mut session);
    session.model_mut().reset().unwrap();

    assert_eq!(first.each_ref().map(Option::is_some), [true, true, true, false]);
    assert_eq!(fill(&mut session), first);
}

#[test]
fn a_stock_program_without_state_needs_no_reset_after_a_call_that_was_cut_short() {
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/forms/pte_dynamic_scan");
    let files = arenite::open_program(format!("{case}/model.pte")).unwrap();
    let calls = Calls::read(format!("{case}/calls.npz")).unwrap();
    let mut session = Session::new(files, None).unwrap();
    let expected: Vec<_> = calls.iter().map(|call| session.call(call).unwrap()).collect();
    for budget in 0.. {
        let model = session.model_mut();
        for (position, (_, array)) in calls[0].inputs.iter().enumerate() {
            model.set_input(position, array.tensor()).unwrap();
        }
        if model.execute_at_most(budget).unwrap() == Progress::Finished {
            return assert!(budget > 10);
        }
        model.cancel();
        let nth = budget % calls.len();
        assert_eq!(session.call(&calls[nth]).unwrap(), expected[nth], "stopped after {budget}");
    }
}

/// Counts what each thread holds of the heap, so that other tests do not disturb the count.
#[allow(unsafe_code, reason = "an allocator")]
mod heap {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::cell::Cell;

    thread_local!(pub(super) static HELD: Cell<isize> = const { Cell::new(0) });

    struct Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    // SAFETY: each call goes to `System`, whose contract is the same.
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            HELD.set(HELD.get() + layout.size() as isize);
            // SAFETY: as above.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
            HELD.set(HELD.get() - layout.size() as isize);
            // SAFETY: as above.
            unsafe { System.dealloc(memory, layout) }
        }
    }
}

/// All other memory is mapped at load.
#[test]
fn a_hundred_thousand_calls_on_a_stateful_model_leave_the_heap_as_it_was() {
    let mut session = Session::from(load(&files(1, Target::Host)));
    let input = |seed| Array::new(&SHAPE, &Random(seed).elements()).unwrap();
    let calls = [0, 1, 2].map(|seed| Call::new([input(seed)]));
    let mut make = |count| {
        calls.iter().cycle().take(count).for_each(|call| drop(session.call(call).unwrap()));
        heap::HELD.get()
    };
    assert_eq!(make(10), make(100_000));
}
