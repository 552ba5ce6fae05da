//! A program with its nops left in, as ExecuTorch's Cadence backend writes them and our emitter
//! cannot.

use arenite::emitter::image::{Instruction, Method, Program, Tensor, Value};
use arenite::runtime::format::Allocation;
use arenite::runtime::{DType, Scalar};

/// `x = cat([x[2:] * x[0], -x[:2]])`, `rounds` times, on a 4 by 4 input.
pub fn shuffle(rounds: usize) -> Program {
    let mut method = Method { name: "forward".to_owned(), arenas: vec![128], ..Method::default() };
    let [zero, one, two, four] =
        [0, 1, 2, 4].map(|n| add(&mut method, Value::Scalar(Scalar::Int(n))));
    let mut x = add(&mut method, tensor(&[4, 4], 0));
    method.inputs = vec![x];
    for round in 0..rounds as u64 {
        let (from, to) = (round % 2 * 64, (round + 1) % 2 * 64);
        let [tail, head, product, negated] =
            [from + 32, from, to, to + 32].map(|offset| add(&mut method, tensor(&[2, 4], offset)));
        let (row, joined) =
            (add(&mut method, tensor(&[4], from)), add(&mut method, tensor(&[4, 4], to)));
        let parts = add(&mut method, Value::Tensors(vec![product, negated]));
        let calls: [(_, &[_], _); 6] = [
            ("_slice_copy_nop.Tensor_out", &[x, zero, two, four, one], tail),
            ("_select_copy_nop.int_out", &[x, zero, zero], row),
            ("_slice_copy_nop.Tensor_out", &[x, zero, zero, two, one], head),
            ("mul.out", &[tail, row], product),
            ("neg.out", &[head], negated),
            ("_cat_nop.out", &[parts, zero], joined),
        ];
        method.instructions.extend(calls.map(|(name, inputs, output)| Instruction::Kernel {
            operator: format!("aten::{name}"),
            args: [inputs, &[output, output]].concat(),
        }));
        x = joined;
    }
    method.outputs = vec![x];
    Program { methods: vec![method], ..Program::default() }
}

fn add(method: &mut Method, value: Value) -> usize {
    method.values.push(value);
    method.values.len() - 1
}

fn tensor(sizes: &[usize], offset: u64) -> Value {
    let allocation = Some(Allocation { arena: 0, offset });
    Value::Tensor(Tensor {
        hides_data: false,
        dtype: DType::F32,
        sizes: sizes.to_vec(),
        dynamic: false,
        allocation,
        data: None,
        name: None,
    })
}
