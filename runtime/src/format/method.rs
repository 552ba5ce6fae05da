//! One method as the file describes it.

use core::fmt;

use super::fields::{self, Chain, Method, QUANTIZATION_KEY_PREFIX};
use super::flatbuffer::{Damaged, Table, Tables};
use super::{Indices, Instruction, Program, SourceLine, TensorMeta, Value};
use crate::LoadError;

/// What a program says about one of its methods. It needs no memory of its own.
#[derive(Clone, Copy)]
pub struct MethodMeta<'a> {
    pub(super) encoding: &'static Encoding,
    pub(super) program: Program<'a>,
    pub(super) table: Table<'a>,
    pub(super) name: &'a str,
    pub(super) values: Tables<'a>,
    pub(super) instructions: Tables<'a>,
    pub(super) operators: Tables<'a>,
    pub(super) inputs: Indices<'a>,
    pub(super) outputs: Indices<'a>,
    pub(super) arena_sizes: &'a [[u8; 8]],
    pub(super) quantization: &'a [u8],
}

/// How to read a method's parts. They are pointers so that a firmware links only the encodings that it opens.
pub(super) struct Encoding {
    pub(super) value: for<'a> fn(&Tables<'a>, usize) -> Result<Value<'a>, LoadError>,
    pub(super) instruction: for<'a> fn(&Tables<'a>, usize) -> Result<Instruction<'a>, LoadError>,
    pub(super) operator: ReadOperator,
    pub(super) data: ReadData,
    pub(super) copy_row_major: fn(&TensorMeta<'_>, &[u8], &mut [u8]),
}

type ReadOperator = for<'a> fn(&Tables<'a>, usize) -> Result<(&'a str, &'a str), Damaged>;
type ReadData = for<'a> fn(&MethodMeta<'a>, &TensorMeta<'_>) -> Result<Option<&'a [u8]>, LoadError>;

static FLATBUFFER: Encoding = Encoding {
    value: |values, index| Value::parse(values, index),
    instruction: |instructions, index| Instruction::parse(instructions, index),
    operator: |operators, index| {
        let table = operators.get(index)?;
        Ok((table.string(fields::Operator::NAME)?, table.string(fields::Operator::OVERLOAD)?))
    },
    data: |meta, tensor| meta.program.tensor_data(tensor),
    copy_row_major: |tensor, stored, row_major| tensor.copy_row_major(stored, row_major),
};

impl<'a> MethodMeta<'a> {
    #[inline(never)]
    pub(super) fn parse(program: &Program<'a>, table: Table<'a>) -> Result<Self, LoadError> {
        let chains = table.tables(Method::CHAINS)?;
        let instructions = match chains.len() {
            0 => Tables::default(),
            1 => chains.get(0)?.tables(Chain::INSTRUCTIONS)?,
            _ => return Err(LoadError::Malformed("a method has many chains")),
        };
        let name = table.string(Method::NAME)?;
        Ok(Self {
            encoding: &FLATBUFFER,
            program: *program,
            table,
            name,
            operators: table.tables(Method::OPERATORS)?,
            quantization: program
                .find_named_data(QUANTIZATION_KEY_PREFIX, name)?
                .unwrap_or_default(),
            values: table.tables(Method::VALUES)?,
            instructions,
            inputs: Indices::narrow(table.vector(Method::INPUTS)?),
            outputs: Indices::narrow(table.vector(Method::OUTPUTS)?),
            arena_sizes: table.vector(Method::ARENA_SIZES)?.get(1..).unwrap_or_default(),
        })
    }

    /// The program that it belongs to.
    pub fn program(&self) -> &Program<'a> {
        &self.program
    }

    /// Its name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The size in bytes of each arena that its plan uses.
    pub fn arenas(&self) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.arena_sizes.iter().map(|&bytes| u64::from_le_bytes(bytes))
    }

    /// The size in bytes of the arena at this position.
    pub(crate) fn arena(&self, position: usize) -> Option<u64> {
        self.arena_sizes.get(position).map(|&bytes| u64::from_le_bytes(bytes))
    }

    /// The values that are its inputs.
    pub fn inputs(&self) -> Indices<'a> {
        self.inputs
    }

    /// The values that are its outputs, mutated inputs first.
    pub fn outputs(&self) -> Indices<'a> {
        self.outputs
    }

    /// The value with this index.
    pub fn value(&self, index: usize) -> Result<Value<'a>, LoadError> {
        (self.encoding.value)(&self.values, index)
    }

    /// Its values in order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Result<Value<'a>, LoadError>> + use<'a> {
        let (values, parse) = (self.values, self.encoding.value);
        (0..values.len()).map(move |index| parse(&values, index))
    }

    /// Those of its values that are tensors.
    pub fn tensors(&self) -> impl Iterator<Item = Result<TensorMeta<'a>, LoadError>> + use<'a> {
        self.values().filter_map(|value| value.map(Value::tensor).transpose())
    }

    /// See [`Program::tensor_data`].
    #[doc(hidden)]
    pub fn data_of(&self, tensor: &TensorMeta<'_>) -> Result<Option<&'a [u8]>, LoadError> {
        (self.encoding.data)(self, tensor)
    }

    /// Puts a tensor's data, as it is stored, in row-major order. Both slices have the tensor's length.
    pub(crate) fn copy_row_major(&self, tensor: &TensorMeta<'_>, stored: &[u8], to: &mut [u8]) {
        (self.encoding.copy_row_major)(tensor, stored, to)
    }

    /// The instruction with this index.
    pub fn instruction(&self, index: usize) -> Result<Instruction<'a>, LoadError> {
        (self.encoding.instruction)(&self.instructions, index)
    }

    /// Its instructions in order.
    pub fn instructions(
        &self,
    ) -> impl ExactSizeIterator<Item = Result<Instruction<'a>, LoadError>> + use<'a> {
        let (all, parse) = (self.instructions, self.encoding.instruction);
        (0..all.len()).map(move |index| parse(&all, index))
    }

    /// The message of the assertion that fails at this instruction, if one does.
    pub fn assertion(&self, instruction: usize) -> Option<&'a str> {
        let Ok(Instruction::Kernel { args, .. }) = self.instruction(instruction) else {
            return None;
        };
        let Ok(Value::Str(text)) = self.value(args.get(1)?) else { return None };
        text.strip_prefix(fields::ASSERTION_PREFIX)
    }

    /// How many operators it names.
    pub fn operator_count(&self) -> Result<usize, LoadError> {
        Ok(self.operators.len())
    }

    /// The name and the overload of the operator with this index.
    pub fn operator(&self, index: usize) -> Result<(&'a str, &'a str), LoadError> {
        Ok((self.encoding.operator)(&self.operators, self.operators.checked(index)?)?)
    }

    /// The same for each of its operators that can be read.
    pub(crate) fn operator_names(&self) -> OperatorNames<'a> {
        OperatorNames { operators: self.operators, read: Some(self.encoding.operator), next: 0 }
    }

    /// The program's blob whose key is `prefix` and then this method's name.
    pub(crate) fn named_data(&self, prefix: &str) -> Result<Option<&'a [u8]>, LoadError> {
        self.program.find_named_data(prefix, self.name)
    }

    /// The backend of the delegate with this index.
    pub fn delegate(&self, index: usize) -> Result<&'a str, LoadError> {
        Ok(self.table.tables(Method::DELEGATES)?.get(index)?.string(fields::Delegate::BACKEND)?)
    }

    /// How its inputs and its outputs nest in Python, as PyTorch's serialised pytree specs.
    pub fn trees(&self) -> Result<Option<(&'a str, &'a str)>, LoadError> {
        let Some(trees) = self.table.table(Method::TREES)? else { return Ok(None) };
        Ok(Some((trees.string(fields::Trees::INPUTS)?, trees.string(fields::Trees::OUTPUTS)?)))
    }

    /// The Python stack that led to an instruction, outermost first. Most programs have none.
    pub fn stack_trace(
        &self,
        instruction: usize,
    ) -> Result<impl Iterator<Item = Result<SourceLine<'a>, LoadError>> + use<'a>, LoadError> {
        let traces = self.table.tables(Method::CHAINS)?.get(0)?.tables(Chain::STACK_TRACES)?;
        let frames = match traces.len() {
            0 => Tables::default(),
            _ => traces.get(instruction)?.tables(fields::StackTrace::FRAMES)?,
        };
        Ok(frames.iter().map(|frame| SourceLine::parse(frame?)))
    }
}

/// The names and overloads of a method's operators.
#[derive(Clone, Default)]
pub(crate) struct OperatorNames<'a> {
    operators: Tables<'a>,
    read: Option<ReadOperator>,
    next: usize,
}

impl<'a> Iterator for OperatorNames<'a> {
    type Item = (&'a str, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        (self.next..self.operators.len()).find_map(|index| {
            self.next = index + 1;
            self.read?(&self.operators, index).ok()
        })
    }
}

impl fmt::Debug for MethodMeta<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MethodMeta").field("name", &self.name).finish_non_exhaustive()
    }
}
