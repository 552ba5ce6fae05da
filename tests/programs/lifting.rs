//! Programs that are read back into graphs and planned anew, or refused.

use arenite::emitter::image::{Instruction, Method, Program, Tensor, Value};
use arenite::emitter::{Builder, Constant, Error, Options, TensorType, args, compile, lift};
use arenite::runtime::format::Allocation;
use arenite::runtime::{self, Bytes, DType, Scalar, ops};

use crate::common::random::{self, Random};
use crate::common::{call, image_of, nops, oracle, with_method};
use crate::plans::{Result, called, floats};

/// The usual plan, without the long search for a smaller one.
fn quick() -> Options {
    let mut options = Options::default();
    options.planning.search_steps = 0;
    options
}

fn repaired(program: &Program) -> Result<Program> {
    repaired_with(program, &quick())
}

fn repaired_with(program: &Program, options: &Options) -> Result<Program> {
    let files = Bytes::copy_of(&program.to_bytes()).unwrap().into();
    Ok(compile(lift(&files, ops::ALL)?.methods, options)?.into_image())
}

/// A foreign program, written by hand. Its input is four floats at offset 0.
struct Draft(Method);

const X: usize = 0;

impl Draft {
    fn new() -> Self {
        let (name, inputs, arenas) = ("forward".to_owned(), vec![X], vec![256]);
        let mut draft = Self(Method { name, inputs, arenas, ..Method::default() });
        draft.tensor(&[4], 0);
        draft
    }

    fn value(&mut self, value: Value) -> usize {
        self.0.values.push(value);
        self.0.values.len() - 1
    }

    fn tensor(&mut self, sizes: &[usize], offset: u64) -> usize {
        let (dtype, sizes, allocation) =
            (DType::F32, sizes.to_vec(), Some(Allocation { arena: 0, offset }));
        self.value(Value::Tensor(Tensor {
            hides_data: false,
            dtype,
            sizes,
            dynamic: false,
            allocation,
            data: None,
            name: None,
        }))
    }

    fn edit(&mut self, tensor: usize) -> &mut Tensor {
        let Value::Tensor(tensor) = &mut self.0.values[tensor] else { panic!("it is no tensor") };
        tensor
    }

    fn state(&mut self, offset: u64) -> usize {
        let state = self.tensor(&[4], offset);
        self.edit(state).data = Some(Constant::new(&[4], &[10.0_f32; 4]).unwrap());
        state
    }

    fn call(&mut self, operator: &str, args: &[usize]) {
        self.0.instructions.push(Instruction::Kernel {
            operator: format!("aten::{operator}"),
            args: args.to_vec(),
        });
    }

    /// Calls an operator whose result is four floats at `offset`.
    fn make(&mut self, operator: &str, inputs: &[usize], offset: u64) -> usize {
        let result = self.tensor(&[4], offset);
        self.call(operator, &[inputs, &[result, result]].concat());
        result
    }

    fn copy(&mut self, target: usize, source: usize) {
        let blocking = self.value(Value::Scalar(Scalar::Bool(false)));
        self.call("copy_", &[target, source, blocking, target]);
    }

    fn jump_unless(&mut self, condition: usize, destination: usize) {
        self.0.instructions.push(Instruction::JumpFalse { condition, destination });
    }

    /// Whether the input's first element is positive.
    fn flag(&mut self) -> usize {
        let zero = self.value(Value::Scalar(Scalar::Int(0)));
        let (element, flag) = (self.tensor(&[], 240), self.tensor(&[], 248));
        self.edit(flag).dtype = DType::Bool;
        self.call("select_copy.int_out", &[X, zero, zero, element, element]);
        self.call("gt.Scalar_out", &[element, zero, flag, flag]);
        flag
    }

    fn giving(mut self, output: usize) -> Program {
        self.0.outputs = vec![output];
        Program { methods: vec![self.0], ..Program::default() }
    }
}

/// The first element of the output, for inputs that are each of these throughout.
fn answers<const N: usize>(program: &Program, inputs: [f32; N]) -> [f32; N] {
    with_method(program, |method| inputs.map(|x| call(method, &[(&[4], &[x; 4])])[0][0]))
}

#[track_caller]
fn assert_refused(program: &Program, why: &str) {
    match repaired(program) {
        Err(Error::Refused { reason, .. }) => assert!(reason.contains(why), "{reason}"),
        other => panic!("it was not refused: {other:?}"),
    }
}

#[test]
fn our_own_programs_give_the_same_bits_when_compiled_again() {
    for (seed, options) in (0..90).zip([quick(), quick(), oracle()].iter().cycle()) {
        let first = image_of(&random::graph(seed), options);
        let second = repaired(&first).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(random::outputs(&second, seed), random::outputs(&first, seed), "seed {seed}");
    }
}

fn is_repaired_to_share(program: &Program) -> bool {
    let sound = arenite::Sound::of(Bytes::copy_of(&program.to_bytes()).unwrap().into()).unwrap();
    sound.repair.is_some_and(|repair| repair.contains("share state"))
}

#[test]
fn state_that_stock_shares_by_its_place_alone_is_still_shared() {
    let method = |name: &str, writes: bool| {
        let mut draft = Draft::new();
        (draft.0.name, draft.0.arenas) = (name.to_owned(), vec![256, 32]);
        let [state, view] = [(); 2].map(|()| draft.tensor(&[4], 16));
        for tensor in [state, view] {
            draft.edit(tensor).allocation = Some(Allocation { arena: 1, offset: 16 });
        }
        let result = draft.make("maximum.out", &[view, X], 16);
        if writes {
            draft.copy(state, result);
        }
        draft.giving(result).methods.remove(0)
    };
    for second_writes in [true, false] {
        let methods = vec![method("first", true), method("second", second_writes)];
        let stock = Program { methods, ..Program::default() };
        assert!(is_repaired_to_share(&stock));
        let program = repaired(&stock).unwrap();
        assert!(!is_repaired_to_share(&program));
        let bytes = Bytes::copy_of(&program.to_bytes()).unwrap();
        let mut model = runtime::Model::load(bytes, "first", ops::ALL).unwrap();
        for (name, x) in [("first", 7.0_f32), ("second", 1.0)] {
            model.select(name).unwrap();
            model.set_input(0, runtime::Tensor::new(&[4], &[x; 4]).unwrap()).unwrap();
            model.execute().unwrap();
            assert_eq!(model.output_tensor(0).unwrap().data::<f32>().unwrap(), [7.0; 4]);
        }
    }
}

#[test]
fn rows_that_are_read_twice_do_not_keep_their_base_alive_when_compiled_again() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[4, 8]));
    let y = b.pointwise("cos", args![x]).unwrap();
    let results = b.scan(&[], &[x, y], |b, _, rows| {
        ["add", "mul"].iter().map(|name| b.pointwise(name, args![rows[0], rows[1]])).collect()
    });
    results.unwrap().into_iter().for_each(|result| b.output("result", result));
    let first = image_of(&b.finish().unwrap(), &Options::default());
    let second = repaired_with(&first, &Options::default()).unwrap();
    assert_eq!([first.methods[0].arenas[0], second.methods[0].arenas[0]], [9 * 32; 2]);
}

#[test]
fn quantized_inputs_and_outputs_keep_their_scales_when_compiled_again() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[4]));
    let args = args![x, 0.5, 3, -128, 127, DType::I8 as i64];
    let ty = TensorType::new(DType::I8, [4]);
    let levels = b.call("quantized_decomposed::quantize_per_tensor", args, ty).unwrap();
    b.output("levels", levels);
    let mut options = quick();
    options.quantized_io = true;
    let first = image_of(&b.finish().unwrap(), &options);

    for options in [quick(), options] {
        let bytes = repaired_with(&first, &options).unwrap().to_bytes();
        let meta = runtime::Program::parse(&bytes).unwrap().method("forward").unwrap();
        let found = meta.input_quantization(0).map(|it| (it.scale(), it.zero_point()));
        assert_eq!(found, Some((0.5, 3)));
    }
}

#[test]
fn nops_are_erased() {
    let old = nops::shuffle(3);
    let new = repaired_with(&old, &Options::default()).unwrap();
    // A slice stays a copy where that lets its base die sooner.
    let (before, after) = (&old.methods[0], &new.methods[0]);
    assert!(called(after).iter().all(|name| !name.ends_with("_nop") && *name != "cat"));
    assert!(after.instructions.len() < before.instructions.len(), "{:?}", called(after));
    assert!(after.arenas <= before.arenas, "{:?} {:?}", after.arenas, called(after));
    assert_eq!(random::outputs(&new, 0), random::outputs(&old, 0));
}

#[test]
fn a_read_sees_its_own_tensor_and_not_the_last_writer_of_its_bytes() {
    let mut draft = Draft::new();
    let negated = draft.make("neg.out", &[X], 16);
    let squared = draft.make("mul.out", &[X, X], 16);
    let product = draft.make("mul.out", &[negated, squared], 32);
    let old = draft.giving(product);
    assert_eq!(answers(&old, [2.0]), [16.0]);
    assert_eq!(answers(&repaired(&old).unwrap(), [2.0]), [-8.0]);
}

#[test]
fn state_that_only_one_arm_writes_is_kept_by_the_other() {
    let mut draft = Draft::new();
    let (state, flag) = (draft.state(16), draft.flag());
    draft.jump_unless(flag, 4);
    draft.copy(state, X);
    let negated = draft.make("neg.out", &[state], 32);
    let new = repaired(&draft.giving(negated)).unwrap();
    assert_eq!(answers(&new, [-1.0, 3.0, -2.0]), [-10.0, -3.0, -3.0]);
}

#[test]
fn an_input_that_is_fixed_as_false_does_not_become_the_condition_of_a_jump() {
    let mut draft = Draft::new();
    let [fixed, never] = [(); 2].map(|()| draft.value(Value::Scalar(Scalar::Bool(false))));
    draft.0.inputs.push(fixed);
    let (flag, result) = (draft.flag(), draft.tensor(&[4], 48));
    draft.jump_unless(flag, 6);
    let from = draft.make("neg.out", &[X], 16);
    draft.0.instructions.push(Instruction::Move { from, to: result });
    draft.jump_unless(never, 8);
    let from = draft.make("mul.out", &[X, X], 32);
    draft.0.instructions.push(Instruction::Move { from, to: result });
    with_method(&repaired(&draft.giving(result)).unwrap(), |method| {
        for (x, expected) in [(2.0, -2.0), (-3.0, 9.0)] {
            method.set_input(1, Scalar::Bool(false)).unwrap();
            assert_eq!(call(method, &[(&[4], &[x; 4])]), [[expected; 4]]);
        }
    });
}

#[test]
fn a_channels_last_constant_keeps_its_elements() {
    let mut draft = Draft::new();
    let weight = draft.tensor(&[1, 2, 1, 2], 0);
    let tensor = draft.edit(weight);
    (tensor.allocation, tensor.data) = (None, Constant::new(&[4], &[1.0_f32, 2.0, 3.0, 4.0]).ok());
    let mut bytes = draft.giving(weight).to_bytes();
    let row_major = [4, 0, 0, 0, 0, 1, 2, 3];
    let dim_order = bytes.windows(8).position(|window| window == row_major).unwrap() + 4;
    bytes[dim_order..][..4].copy_from_slice(&[0, 2, 3, 1]);

    let lifted = lift(&Bytes::copy_of(&bytes).unwrap().into(), ops::ALL).unwrap();
    let new = compile(lifted.methods, &Options::default()).unwrap().into_image();
    assert_eq!(
        with_method(&new, |method| call(method, &[(&[4], &[0.0; 4])])),
        [[1.0, 3.0, 2.0, 4.0]]
    );
}

#[test]
fn equal_bounds_do_not_make_sizes_equal() {
    let mut draft = Draft::new();
    let [zero, one, end] = [0, 1, 4].map(|n| draft.value(Value::Scalar(Scalar::Int(n))));
    let tail = draft.make("slice_copy.Tensor_out", &[X, zero, one, end, one], 16);
    [X, tail].into_iter().for_each(|tensor| draft.edit(tensor).dynamic = true);
    let new = repaired(&draft.giving(tail)).unwrap();
    assert_eq!(with_method(&new, |method| call(method, &[(&[3], &[1.0, 2.0, 3.0])])), [[2.0, 3.0]]);
}

#[test]
fn a_view_whose_base_is_overwritten_by_another_tensor_is_refused() {
    let mut draft = Draft::new();
    let base = draft.make("neg.out", &[X], 16);
    let view = draft.tensor(&[2, 2], 16);
    let other = draft.make("sin.out", &[X], 16);
    let why = format!("%{view} is never written, and could be a view of %{base} or of %{other}");
    assert_refused(&draft.giving(view), &why);
}

#[test]
fn a_view_is_not_taken_for_one_of_a_tensor_that_another_region_updates() {
    let mut draft = Draft::new();
    let (flag, inner, view) = (draft.flag(), draft.tensor(&[4], 16), draft.tensor(&[4], 16));
    draft.jump_unless(flag, 4);
    draft.copy(inner, X);
    let negated = draft.make("neg.out", &[view], 32);
    assert_refused(&draft.giving(negated), &format!("%{view} is read, but on some path"));
}

#[test]
fn a_view_that_outlasts_a_write_back_is_refused() {
    let mut draft = Draft::new();
    let (base, view) = (draft.state(16), draft.tensor(&[2, 2], 16));
    draft.copy(base, X);
    assert_refused(&draft.giving(view), &format!("%{view} is taken before %{base} is overwritten"));
}

#[test]
fn a_result_in_the_very_bytes_of_state_is_refused() {
    let mut draft = Draft::new();
    let state = draft.state(16);
    let value = draft.make("mul.out", &[state, X], 16);
    let why = format!("%{value} has the very bytes of the state %{state}");
    assert_refused(&draft.giving(value), &why);
}

#[test]
fn a_write_to_a_moved_tensor_is_refused() {
    let mut draft = Draft::new();
    let (from, to) = (draft.state(16), draft.tensor(&[4], 32));
    draft.0.instructions.push(Instruction::Move { from, to });
    draft.copy(to, X);
    assert_refused(&draft.giving(from), &format!("%{to} stands for another tensor"));
}

#[test]
fn a_read_of_what_one_arm_leaves_unwritten_is_refused() {
    let mut draft = Draft::new();
    let flag = draft.flag();
    draft.jump_unless(flag, 4);
    let value = draft.make("neg.out", &[X], 16);
    assert_refused(&draft.giving(value), &format!("%{value} is read, but on some path"));
}

#[test]
fn jumps_that_cross_or_never_end_are_refused() {
    for destinations in [[5, 6], [2, 6], [9, 6]] {
        let mut draft = Draft::new();
        let flag = draft.flag();
        destinations.into_iter().for_each(|destination| draft.jump_unless(flag, destination));
        let negated = draft.make("neg.out", &[X], 16);
        draft.make("neg.out", &[negated], 32);
        assert_refused(&draft.giving(X), "its jumps form no cond");
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let mut draft = Draft::new();
    let flag = draft.flag();
    (0..10_000).for_each(|_| draft.jump_unless(flag, 10_002));
    assert_refused(&draft.giving(X), "past the limit of 64 conds and loops");
}

/// Changes one index, size or address.
fn damage(method: &mut Method, random: &mut Random) {
    let (values, length) = (method.values.len(), method.instructions.len());
    if random.below(3) == 0
        && let Value::Tensor(tensor) = &mut method.values[random.below(values)]
    {
        match random.below(4) {
            0 => tensor.sizes = (0..random.below(4)).map(|_| random.below(5)).collect(),
            1 => {
                tensor.allocation = Some(Allocation { arena: 0, offset: random.below(200) as u64 })
            }
            2 => tensor.dtype = DType::I16,
            _ => tensor.dynamic ^= true,
        }
        return;
    }
    match &mut method.instructions[random.below(length)] {
        Instruction::Kernel { args, .. } => {
            let position = random.below(args.len());
            args[position] = random.below(values + 1);
        }
        Instruction::JumpFalse { destination, .. } => *destination = random.below(length + 2),
        Instruction::Move { to: value, .. } | Instruction::Free { value } => {
            *value = random.below(values)
        }
    }
}

#[test]
fn a_damaged_program_is_compiled_or_refused_without_a_panic() {
    let (mut random, mut outcomes) = (Random(1), [0; 2]);
    for seed in 0..12 {
        let mut sound = image_of(&random::graph(seed), &oracle());
        if seed % 2 == 0 {
            // Without our mark it counts as foreign.
            sound.named_data.clear();
        }
        for _ in 0..30 {
            let mut program = sound.clone();
            damage(&mut program.methods[0], &mut random);
            outcomes[usize::from(repaired(&program).is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 30), "{outcomes:?}");
}
