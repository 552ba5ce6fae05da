use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::search::{Outcome, Random, Rules, search};
use super::timeline::Timeline;
use super::*;

/// All rules, none, and each one left out.
const RULE_SETS: [Rules; 6] = [
    Rules::ALL,
    Rules { section_bound: false, no_holes: false, symmetry: false, decomposition: false },
    Rules { section_bound: false, ..Rules::ALL },
    Rules { no_holes: false, ..Rules::ALL },
    Rules { symmetry: false, ..Rules::ALL },
    Rules { decomposition: false, ..Rules::ALL },
];

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// The least height, by trying every offset of every buffer. `None` if pins collide.
fn brute_force(buffers: &[Buffer]) -> Option<u64> {
    fn extend(buffers: &[Buffer], offsets: &mut Vec<u64>, height: u64) -> bool {
        let Some(next) = buffers.get(offsets.len()) else { return true };
        (0..(height + 1).saturating_sub(next.size)).any(|offset| {
            offsets.push(offset);
            let valid = validate(&buffers[..offsets.len()], offsets).is_ok();
            let found = valid && extend(buffers, offsets, height);
            offsets.pop();
            found
        })
    }
    let mut buffers = buffers.to_vec();
    buffers.sort_by_key(|buffer| (buffer.pin.is_none(), u64::MAX - buffer.size));
    (0..64).find(|&height| extend(&buffers, &mut Vec::new(), height))
}

prop_compose! {
    /// Small, and often aligned, pinned, hinted or with a gap.
    fn small_buffer(windows: bool)(
        (start, length, size) in (0..5u64, 1..5u64, 1..4u64),
        alignment in prop::sample::select(&[1, 1, 1, 2, 2, 3u64][..]),
        pin in prop::option::weighted(0.1, 0..4u64),
        hint in prop::option::weighted(0.1, 0..9u64),
        gap in prop::option::weighted(0.4, (0..4u64, 0..3u64, 0..3u64)),
    ) -> Buffer {
        let mut buffer = Buffer::new(start..start + length, size).aligned(alignment);
        (buffer.pin, buffer.hint) = (pin.map(|pin| pin * alignment), hint);
        if let Some((at, low, width)) = gap.filter(|&(at, ..)| at < length) {
            let window = windows.then_some(low.min(size)..(low + width).min(size));
            buffer.gaps.push(Gap { during: start + at..start + at + 1, window });
        }
        buffer
    }
}

/// Cuts a rectangle `height` high into buffers, so that its bytes are all used at every step.
fn tiling(steps: usize, height: u64, cuts: &[(usize, u64)]) -> Vec<Buffer> {
    let mut floors = vec![0; steps];
    let mut buffers = Vec::new();
    for &(length, size) in cuts.iter().cycle() {
        let Some(start) = (0..steps).min_by_key(|&step| floors[step]) else { break };
        let floor = floors[start];
        if floor == height {
            break;
        }
        let end = start + floors[start..].iter().take(length).take_while(|&&f| f == floor).count();
        // Coming level with the left neighbour lets the next buffer bridge both.
        let level = floors[..start].last().map(|left| left - floor).filter(|_| size % 2 == 0);
        let size = level.unwrap_or(size).min(height - floor);
        floors[start..end].fill(floor + size);
        buffers.push(Buffer::new(start as u64..end as u64, size));
    }
    buffers
}

/// Runs the search alone and checks what it finds. Returns whether that fits, and the steps taken.
fn searched(buffers: &[Buffer], capacity: u64, rules: Rules) -> (bool, u64) {
    let timeline = Timeline::new(buffers);
    let (outcome, steps) = search(&timeline, capacity, u64::MAX, rules, &mut Random::default());
    let Outcome::Found(found) = outcome else { return (false, steps) };
    let placed: Vec<_> = timeline.items.iter().map(|item| buffers[item.buffer].clone()).collect();
    assert!(validate(&placed, &found).unwrap() <= capacity);
    (true, steps)
}

fn checked(buffers: &[Buffer], budget: Budget) -> Packing {
    let packing = minimize(buffers, budget).unwrap();
    assert_eq!(validate(buffers, &packing.offsets), Ok(packing.height));
    packing
}

/// Buffers born one after another, each with a size and a lifetime of up to `longest` steps.
fn stream(count: u64, longest: u64) -> Vec<Buffer> {
    let scatter = |n: u64| n.wrapping_mul(n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let buffer =
        |n| Buffer::new(n..n + 1 + scatter(n) % longest, 64 + 64 * (scatter(n + count) % 100));
    (0..count).map(buffer).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn brute_force_agrees_on_the_least_height(buffers in prop::collection::vec(small_buffer(false), 0..7)) {
        let Some(least) = brute_force(&buffers) else {
            let refused = matches!(minimize(&buffers, Budget::DEFAULT), Err(Error::PinsCollide { .. }));
            prop_assert!(refused);
            return Ok(());
        };
        let packing = checked(&buffers, Budget::DEFAULT);
        prop_assert_eq!((packing.height, packing.lower_bound), (least, least));
        prop_assert!(matches!(fit(&buffers, least, Budget::DEFAULT), Ok(Fit::Fits(_))));
        let tighter = fit(&buffers, least.saturating_sub(1), Budget::DEFAULT);
        prop_assert!(least == 0 || matches!(tighter, Ok(Fit::Impossible(_))));
    }

    #[test]
    fn no_pruning_rule_changes_the_least_height(mut buffers in prop::collection::vec(small_buffer(false), 1..7)) {
        buffers.retain(|buffer| buffer.rectangles().next().is_some());
        if let Some(least @ 1..) = brute_force(&buffers) {
            for rules in RULE_SETS {
                prop_assert!(searched(&buffers, least, rules).0, "{rules:?}");
                prop_assert!(!searched(&buffers, least - 1, rules).0, "{rules:?}");
            }
        }
    }

    #[test]
    fn with_windows_the_least_height_lies_in_the_reported_range(
        buffers in prop::collection::vec(small_buffer(true), 0..7),
    ) {
        if let Some(least) = brute_force(&buffers) {
            let packing = checked(&buffers, Budget::DEFAULT);
            prop_assert!((packing.lower_bound..=packing.height).contains(&least));
        }
    }

    #[test]
    fn a_cut_up_rectangle_is_put_together_again(cuts in prop::collection::vec((1..7usize, 1..9u64), 40)) {
        let buffers = tiling(8, 14, &cuts);
        prop_assert_eq!(checked(&buffers, Budget::DEFAULT).height, 14);
        for rules in [Rules::ALL, RULE_SETS[3], RULE_SETS[4], RULE_SETS[5]] {
            prop_assert!(searched(&buffers, 14, rules).0, "{rules:?}");
        }
    }
}

/// Every step is full at 4 bytes, yet no packing is that low.
fn knot(start: u64) -> Vec<Buffer> {
    let shapes =
        [(0, 1, 2), (0, 2, 2), (1, 3, 1), (1, 4, 1), (2, 3, 1), (2, 4, 1), (3, 5, 2), (4, 5, 2)];
    shapes.map(|(from, to, size)| Buffer::new(start + from..start + to, size)).into()
}

#[test]
fn the_search_proves_a_bound_above_the_peak() {
    let buffers = knot(0);
    let packing = checked(&buffers, Budget::DEFAULT);
    assert_eq!(peak(&buffers).unwrap().bytes, 4);
    assert_eq!(Some(packing.lower_bound), brute_force(&buffers));
    assert_eq!((packing.height, packing.lower_bound), (5, 5));
}

#[test]
fn without_a_budget_nothing_is_claimed_beyond_the_peak() {
    assert!(matches!(fit(&knot(0), 4, Budget::NONE), Ok(Fit::Undecided(_))));
    assert!(matches!(fit(&knot(0), 4, Budget::DEFAULT), Ok(Fit::Impossible(_))));
    assert!(matches!(fit(&knot(0), 3, Budget::NONE), Ok(Fit::Impossible(_))));
    assert!(matches!(fit(&knot(0), u64::MAX, Budget::NONE), Ok(Fit::Fits(_))));
}

#[test]
fn each_pruning_rule_saves_steps() {
    // The knot still cannot be packed, and small buffers give the search room to go astray.
    let mut buffers = knot(2);
    buffers.iter_mut().for_each(|buffer| buffer.size *= 8);
    buffers.extend([0..2, 0..2, 0..1, 1..3, 3..6, 6..8].map(|live| Buffer::new(live, 1)));
    let steps = |rules| {
        let (fits, steps) = searched(&buffers, 36, rules);
        assert!(!fits);
        steps
    };
    for rules in &RULE_SETS[1..] {
        assert!(
            steps(*rules) > steps(Rules::ALL),
            "{rules:?} {} {}",
            steps(*rules),
            steps(Rules::ALL)
        );
    }
}

#[test]
fn a_long_problem_is_repaired_where_the_heuristics_miss() {
    let mut buffers = stream(6_000, 1);
    buffers.iter_mut().for_each(|buffer| buffer.live.end += 15);
    assert!(!checked(&buffers, Budget::NONE).is_optimal());
    assert!(checked(&buffers, Budget::DEFAULT).is_optimal());
}

#[test]
fn repairs_respect_pins_gaps_windows_and_alignment() {
    let mut buffers = stream(2_000, 30);
    for (n, buffer) in buffers.iter_mut().enumerate() {
        let during = buffer.live.start..buffer.live.start + 1;
        match n % 50 {
            0 => buffer.pin = Some(1_000),
            1..10 => buffer.alignment = 192,
            10..20 => buffer.gaps.push(Gap { during, window: Some(32..64) }),
            20..30 => {
                buffer.gaps.push(Gap { during: buffer.live.end - 1..buffer.live.end, window: None })
            }
            _ => {}
        }
    }
    let (rough, fine) =
        (checked(&buffers, Budget::NONE), checked(&buffers, Budget::steps(50_000_000)));
    assert!(fine.height < rough.height);
}

#[test]
fn a_crowd_too_dense_for_first_fit_is_packed_around_its_pins() {
    let mut buffers = stream(9_000, 20_000);
    buffers[7].pin = Some(4_096);
    let packing = checked(&buffers, Budget::NONE);
    assert!(packing.height < packing.lower_bound + packing.lower_bound / 50);
}

#[test]
fn the_order_of_the_list_does_not_change_the_packing() {
    let mut buffers = stream(300, 30);
    let forwards = checked(&buffers, Budget::steps(10_000_000));
    buffers.reverse();
    let mut backwards = checked(&buffers, Budget::steps(10_000_000));
    backwards.offsets.reverse();
    assert_eq!(forwards, backwards);
}

#[test]
fn a_buffer_fits_into_the_gap_of_another_and_beside_its_window() {
    let idle = Buffer::new(0..9, 64).with_gap(2..4).with_window(5..7, 0..16);
    let packing = checked(&[idle, Buffer::new(2..4, 64), Buffer::new(5..7, 48)], Budget::NONE);
    assert_eq!(packing.offsets, [0, 0, 16]);
}

#[test]
fn hints_are_followed_unless_they_waste_space() {
    let hinted = |offset| [Buffer::new(0..2, 64).hinted(offset), Buffer::new(1..3, 32).hinted(0)];
    assert_eq!(checked(&hinted(32), Budget::DEFAULT).offsets, [32, 0]);
    assert_eq!(checked(&hinted(500), Budget::DEFAULT).height, 96);
}

#[test]
fn the_bound_counts_padding_that_cannot_be_avoided() {
    let packing = checked(&vec![Buffer::new(0..1, 10).aligned(16); 3], Budget::NONE);
    assert_eq!((packing.height, packing.lower_bound), (42, 42));
}

#[test]
fn buffers_that_occupy_nothing_conflict_with_nothing() {
    let buffers = [Buffer::new(0..4, 8), Buffer::new(2..2, 12), Buffer::new(0..4, 0)];
    assert_eq!(checked(&buffers, Budget::DEFAULT).offsets, [0, 0, 0]);
    assert_eq!(checked(&[], Budget::DEFAULT).height, 0);
}

#[test]
fn the_peak_is_the_first_step_with_the_most_live_bytes() {
    let buffers = [Buffer::new(0..5, 8), Buffer::new(3..4, 4), Buffer::new(7..u64::MAX, 12)];
    assert_eq!(peak(&buffers), Ok(Peak { step: 3, bytes: 12 }));
}

#[test]
fn the_validator_names_both_buffers_the_step_and_the_byte() {
    let buffers = [Buffer::new(0..4, 8), Buffer::new(4..6, 8).aligned(2), Buffer::new(5..9, 8)];
    let collision = Violation::Collision { first: 1, second: 2, step: 5, byte: 7 };
    assert_eq!(validate(&buffers, &[0, 0, 7]), Err(collision));
    assert_eq!(validate(&buffers, &[0, 1, 9]), Err(Violation::Misplaced { buffer: 1, offset: 1 }));
    assert_eq!(validate(&buffers, &[0]), Err(Violation::WrongCount { buffers: 3, offsets: 1 }));
    assert_eq!(validate(&buffers, &[0, 0, 8]), Ok(16));
}

#[test]
fn a_buffer_that_makes_no_sense_is_named() {
    let flaw = |buffer: Buffer| match minimize(&[Buffer::new(0..1, 1), buffer], Budget::NONE) {
        Err(Error::Flawed { buffer: 1, flaw }) => flaw,
        other => panic!("{other:?}"),
    };
    let plain = || Buffer::new(2..8, 16);
    assert_eq!(
        flaw(Buffer::new(std::ops::Range { start: 3, end: 2 }, 1)),
        Flaw::EndsBeforeItStarts
    );
    assert_eq!(flaw(plain().aligned(0)), Flaw::ZeroAlignment);
    assert_eq!(flaw(plain().aligned(4).pinned(6)), Flaw::MisalignedPin { pin: 6, alignment: 4 });
    assert!(matches!(flaw(plain().with_gap(1..3)), Flaw::StrayGap(_)));
    assert!(matches!(flaw(plain().with_gap(3..6).with_gap(5..7)), Flaw::StrayGap(_)));
    assert!(matches!(flaw(plain().with_window(3..4, 8..17)), Flaw::StrayWindow(_)));
    assert_eq!(flaw(Buffer::new(0..1, u64::MAX)), Flaw::TooLarge);
    assert_eq!(flaw(plain().hinted(u64::MAX)), Flaw::TooLarge);
}
