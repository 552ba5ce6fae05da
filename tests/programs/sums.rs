//! Long sums do not drift, and a window's sum owes nothing to what lies outside it.

use arenite::emitter::{Builder, Constant, Options, Target, ValueId, args};

use crate::common::{call, image_of, with_method};
use crate::plans::{Result, floats};

const SIDE: i64 = 512;
const LEN: i64 = SIDE * SIDE;

fn filled(b: &mut Builder, shape: &[i64], value: f32) -> ValueId {
    let shape: Vec<_> = shape.iter().map(|&size| size as usize).collect();
    b.constant(Constant::new(&shape, &vec![value; shape.iter().product()]).unwrap())
}

fn convolve(
    b: &mut Builder,
    [x, weight]: [ValueId; 2],
    groups: i64,
    to: &[i64],
) -> Result<ValueId> {
    let (ones, zeros) = (vec![1, 1], vec![0, 0]);
    let args =
        args![x, weight, None::<ValueId>, ones.clone(), zeros.clone(), ones, false, zeros, groups];
    b.call("convolution", args, floats(to))
}

/// The output for each target.
fn outputs(
    (shape, values): (&[i64], &[f32]),
    build: impl Fn(&mut Builder, ValueId) -> Result<ValueId>,
) -> [Vec<f32>; 3] {
    let mut b = Builder::new();
    let x = b.input("x", floats(shape));
    let y = build(&mut b, x).unwrap();
    b.output("y", y);
    let (graph, shape) = (b.finish().unwrap(), Vec::from_iter(shape.iter().map(|&n| n as usize)));
    [Target::Portable, Target::Host, Target::Mcu].map(|target| {
        let mut options = Options::default();
        options.target = target;
        with_method(&image_of(&graph, &options), |method| {
            call(method, &[(&shape, values)]).remove(0)
        })
    })
}

#[test]
fn every_way_to_take_the_mean_of_a_flat_image_gives_its_value() {
    type Mean = fn(&mut Builder, ValueId) -> Result<ValueId>;
    const SHARE: f32 = 1.0 / LEN as f32;
    let means: [Mean; 6] = [
        |b, x| b.call("mean.out", args![x, vec![2, 3], true], floats(&[1, 2, 1, 1])),
        |b, x| b.call("avg_pool2d", args![x, vec![SIDE, SIDE]], floats(&[1, 2, 1, 1])),
        |b, x| {
            let weight = filled(b, &[2, 1, SIDE, SIDE], SHARE);
            convolve(b, [x, weight], 2, &[1, 2, 1, 1])
        },
        |b, x| {
            let weight = filled(b, &[2, 2, SIDE, SIDE], SHARE / 2.0);
            convolve(b, [x, weight], 1, &[1, 2, 1, 1])
        },
        |b, x| {
            let args = args![b.view(x, [2, LEN])?, filled(b, &[LEN, 3], SHARE)];
            b.call("mm", args, floats(&[2, 3]))
        },
        |b, x| {
            let args = args![filled(b, &[1, LEN], SHARE), b.view(x, [LEN, 2])?];
            b.call("mm", args, floats(&[1, 2]))
        },
    ];
    let image = vec![0.9; 2 * LEN as usize];
    for (nth, mean) in means.into_iter().enumerate() {
        // A layer comes first, so that each target's own kernels are chosen for what follows.
        let after_a_layer = |b: &mut Builder, x| {
            let weight = filled(b, &[2, 2, 1, 1], 0.5);
            let same = convolve(b, [x, weight], 1, &[1, 2, SIDE, SIDE])?;
            mean(b, same)
        };
        for means in outputs((&[1, 2, SIDE, SIDE], &image), after_a_layer) {
            assert!(means.iter().all(|mean| (mean - 0.9).abs() < 9e-5), "{nth}: {means:?}");
        }
    }
}

#[test]
fn a_count_of_ones_is_exact_beside_a_huge_pixel() {
    let mut image = vec![1.0; 16 * 32 * 32];
    image[0] = 1e6;
    let count = |b: &mut Builder, x| {
        let weight = filled(b, &[16, 16, 3, 3], 1.0);
        convolve(b, [x, weight], 1, &[1, 16, 30, 30])
    };
    for counts in outputs((&[1, 16, 32, 32], &image), count) {
        assert!(counts.chunks(30 * 30).all(|plane| plane[1..].iter().all(|&count| count == 144.0)));
    }
}
