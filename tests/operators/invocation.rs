//! One call of one operator, run through the real loader.

use arenite_emitter::image::{self, Instruction, Value};
use arenite_runtime::format::Allocation;
use arenite_runtime::{
    Bytes, DType, EValue, Element, KernelError, Model, Operator, ParamType, Role, RunError, Scalar,
    Tensor, ops,
};

pub(crate) fn all_operators() -> impl Iterator<Item = &'static Operator> {
    ops::ALL.iter().copied().flatten()
}

pub(crate) fn operator(name: &str) -> &'static Operator {
    all_operators().find(|operator| operator.name() == name).unwrap()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Array {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) bytes: Vec<u8>,
}

impl Array {
    pub(crate) fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(usize) -> Scalar,
    ) -> Self {
        let bytes = (0..shape.iter().product()).flat_map(|at| encode(dtype, element(at)));
        Self { dtype, shape: shape.to_vec(), bytes: bytes.collect() }
    }

    /// What an output holds before the call.
    pub(crate) fn junk(dtype: DType, shape: &[usize]) -> Self {
        Self {
            dtype,
            shape: shape.to_vec(),
            bytes: vec![0x5a; shape.iter().product::<usize>() * dtype.size()],
        }
    }

    fn tensor(&self) -> Tensor<'_> {
        Tensor::from_bytes(self.dtype, &self.shape, &self.bytes).unwrap()
    }

    pub(crate) fn elements(&self) -> Vec<Scalar> {
        let tensor = self.tensor();
        (0..tensor.numel()).map(|at| tensor.get(at).unwrap()).collect()
    }
}

fn encode(dtype: DType, value: Scalar) -> Vec<u8> {
    match dtype {
        DType::Bool => vec![value.to_bool().into()],
        DType::F16 => half::f16::from_scalar(value).to_le_bytes().into(),
        DType::BF16 => half::bf16::from_scalar(value).to_le_bytes().into(),
        DType::F32 => f32::from_scalar(value).to_le_bytes().into(),
        DType::F64 => value.to_f64().to_le_bytes().into(),
        _ => value.to_i64().to_le_bytes()[..dtype.size()].into(),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Arg {
    None,
    Number(Scalar),
    Text(String),
    Tensor(Array),
    List(Vec<Arg>),
}

impl Arg {
    pub(crate) fn int(value: i64) -> Self {
        Self::Number(Scalar::Int(value))
    }

    pub(crate) fn ints(values: impl IntoIterator<Item = i64>) -> Self {
        Self::List(values.into_iter().map(Self::int).collect())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    pub(crate) operator: &'static Operator,
    /// Outputs too.
    pub(crate) args: Vec<Arg>,
    /// Whether the shapes of the outputs are only bounds.
    pub(crate) dynamic: bool,
    /// The argument on which the first output lies.
    pub(crate) in_place: Option<usize>,
    /// How many bytes before the first argument the first output starts.
    pub(crate) lead: Option<usize>,
}

impl Invocation {
    pub(crate) fn new(operator: &'static Operator, args: Vec<Arg>) -> Self {
        Self { operator, args, dynamic: false, in_place: None, lead: None }
    }

    pub(crate) fn positions_of(&self, roles: &[Role]) -> Vec<usize> {
        let parameters = self.operator.parameters().enumerate();
        parameters
            .filter(|(_, parameter)| roles.contains(&parameter.role))
            .map(|(at, _)| at)
            .collect()
    }

    /// The outputs, or why the kernel failed. A program that does not load gives `None`.
    pub(crate) fn run(&self) -> Result<Vec<Array>, Option<KernelError>> {
        let Writer { method, inputs } = self.write();
        let count = method.outputs.len();
        let program = image::Program { methods: vec![method], ..Default::default() }.to_bytes();
        let operators = [std::slice::from_ref(self.operator)];
        let mut model = Model::load(Bytes::copy_of(&program).unwrap(), "forward", &operators)
            .map_err(|_| None)?;
        for (nth, input) in inputs.iter().enumerate() {
            model.set_input(nth, input.tensor()).map_err(|_| None)?;
        }
        match model.execute() {
            Err(RunError::Instruction { cause, .. }) => return Err(Some(cause)),
            other => other.unwrap(),
        }
        let output = |nth| match model.output(nth).map_err(|_| None)? {
            EValue::Tensor(tensor) => {
                let bytes = tensor.bytes().unwrap().into();
                Ok(Array { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), bytes })
            }
            _ => Err(None),
        };
        (0..count).map(output).collect()
    }

    fn write(&self) -> Writer<'_> {
        let method =
            image::Method { name: "forward".into(), arenas: vec![0], ..Default::default() };
        let mut writer = Writer { method, inputs: Vec::new() };
        let parameters = self.args.iter().zip(self.operator.parameters());
        let args: Vec<_> =
            parameters.map(|(arg, p)| writer.add(arg, p.kind, p.role, self.dynamic)).collect();
        if let Some(position) = self.in_place.or(self.lead.map(|_| 0)) {
            // Inputs are set in order, and so the output, which is junk, must come first.
            let output = writer.method.outputs[0];
            if let Ok([Value::Tensor(output), Value::Tensor(input)]) =
                writer.method.values.get_disjoint_mut([output, args[position]])
            {
                if let Some(lead) = self.lead {
                    // Both go past all the others, where the one with wider elements is aligned.
                    let end = writer.method.arenas[0];
                    let is_wider = output.dtype.size() > input.dtype.size();
                    let offset = end + lead.next_multiple_of(if is_wider { 1 } else { 16 }) as u64;
                    writer.method.arenas[0] = offset + end;
                    input.allocation = Some(Allocation { arena: 0, offset });
                }
                let before = |at: Allocation| Allocation {
                    offset: at.offset - self.lead.unwrap_or(0) as u64,
                    ..at
                };
                output.allocation = input.allocation.map(before);
            }
            let nth = writer.method.inputs.iter().position(|&input| input == output).unwrap();
            writer.method.inputs.swap(0, nth);
            writer.inputs.swap(0, nth);
        }
        writer
            .method
            .instructions
            .push(Instruction::Kernel { operator: self.operator.name().into(), args });
        writer
    }
}

/// A method in the making. Every tensor is an input, with bytes of its own.
struct Writer<'a> {
    method: image::Method,
    inputs: Vec<&'a Array>,
}

impl<'a> Writer<'a> {
    fn add(&mut self, arg: &'a Arg, kind: ParamType, role: Role, dynamic: bool) -> usize {
        let value = match arg {
            Arg::None => Value::None,
            Arg::Number(scalar) => Value::Scalar(*scalar),
            Arg::Text(text) => Value::Str(text.clone()),
            Arg::Tensor(array) => self.tensor(array, role, dynamic),
            Arg::List(items) if kind == ParamType::Floats => Value::Floats(
                items
                    .iter()
                    .map(|item| if let Arg::Number(x) = item { x.to_f64() } else { 0.0 })
                    .collect(),
            ),
            Arg::List(items) => {
                let members =
                    items.iter().map(|item| self.add(item, kind, role, dynamic)).collect();
                match kind {
                    ParamType::Tensors => Value::Tensors(members),
                    ParamType::OptionalTensors => Value::OptionalTensors(members),
                    _ => Value::Ints(members),
                }
            }
        };
        self.method.values.push(value);
        self.method.values.len() - 1
    }

    fn tensor(&mut self, array: &'a Array, role: Role, dynamic: bool) -> Value {
        let (index, offset) = (self.method.values.len(), self.method.arenas[0]);
        self.method.arenas[0] += (array.bytes.len() as u64 + 1).next_multiple_of(16);
        self.method.inputs.push(index);
        self.inputs.push(array);
        if matches!(role, Role::Out | Role::InOut) {
            self.method.outputs.push(index);
        }
        Value::Tensor(image::Tensor {
            hides_data: false,
            dtype: array.dtype,
            sizes: array.shape.clone(),
            dynamic: dynamic && role == Role::Out,
            allocation: Some(Allocation { arena: 0, offset }),
            data: None,
            name: None,
        })
    }
}
