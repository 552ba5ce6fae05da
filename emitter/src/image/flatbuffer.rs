//! Writes the flatbuffer of `schema/program.fbs`.

use std::collections::HashMap;

use arenite_runtime::Scalar;
use arenite_runtime::format::fields::{self as f, BOXED, IDENTIFIER};
use flatbuffers::{
    FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset, field_index_to_field_offset,
};

use super::segments::{CONSTANTS, FIRST_NAMED, INITIAL_VALUES, Pool, Segments};
use super::{Instruction, Method, Program, SourceLine, Tensor, Value};

/// Something already written, which a field can refer to.
type Offset = WIPOffset<UnionWIPOffset>;

enum Field {
    U8(u8),
    U32(u32),
    U64(u64),
    To(Offset),
    Absent,
}
use Field::{Absent, To, U8, U32, U64};

/// Also adds each tensor's data to `segments`.
pub(super) fn build<'p>(program: &'p Program, segments: &mut Segments<'p>) -> Vec<u8> {
    let mut w = Writer { builder: FlatBufferBuilder::new(), words: HashMap::new() };
    let methods = w.tables(&program.methods, |w, method| w.method(method, segments));
    let extents = w.tables(segments.extents(), |w, extent| {
        w.table([
            (f::Segment::OFFSET, U64(extent.start as u64)),
            (f::Segment::SIZE, U64(extent.len() as u64)),
        ])
    });
    let constants = w.offsets(CONSTANTS, &segments.constants);
    let initial_values =
        w.tables([&segments.initial_values], |w, pool| w.offsets(INITIAL_VALUES, pool));
    let named = w.tables(program.named_data.iter().zip(FIRST_NAMED..), |w, ((key, _), segment)| {
        let key = w.string(key);
        w.table([(f::NamedData::KEY, key), (f::NamedData::SEGMENT, U32(segment))])
    });
    let root = w.table([
        (f::Program::METHODS, methods),
        (f::Program::SEGMENTS, extents),
        (f::Program::CONSTANTS, To(constants)),
        (f::Program::INITIAL_VALUES, initial_values),
        (f::Program::NAMED_DATA, named),
    ]);
    w.builder.finish(root, Some(IDENTIFIER));
    w.builder.finished_data().to_vec()
}

struct Writer {
    builder: FlatBufferBuilder<'static>,
    /// Shapes repeat a lot, so equal lists of 32-bit words are written once.
    words: HashMap<Vec<u32>, Offset>,
}

impl Writer {
    fn method<'p>(&mut self, method: &'p Method, segments: &mut Segments<'p>) -> Offset {
        let mut operators = Vec::new();
        let instructions = self.tables(&method.instructions, |w, instruction| {
            w.instruction(instruction, &mut operators)
        });
        let chain = [
            (f::Chain::INPUTS, self.words(&method.inputs)),
            (f::Chain::OUTPUTS, self.words(&method.outputs)),
            (f::Chain::INSTRUCTIONS, instructions),
            (f::Chain::STACK_TRACES, self.stack_traces(&method.sources)),
        ];
        let operators = self.tables(operators, |w, operator| {
            let (name, overload) = operator.split_once('.').unwrap_or((operator, ""));
            let fields =
                [(f::Operator::NAME, w.string(name)), (f::Operator::OVERLOAD, w.string(overload))];
            w.table(fields)
        });
        let trees = method.trees.as_ref().map_or(Absent, |(inputs, outputs)| {
            let fields = [
                (f::Trees::INPUTS, self.string(inputs)),
                (f::Trees::OUTPUTS, self.string(outputs)),
            ];
            To(self.table(fields))
        });
        let fields = [
            (f::Method::NAME, self.string(&method.name)),
            (f::Method::TREES, trees),
            (f::Method::VALUES, self.tables(&method.values, |w, value| w.value(value, segments))),
            (f::Method::INPUTS, self.words(&method.inputs)),
            (f::Method::OUTPUTS, self.words(&method.outputs)),
            (f::Method::CHAINS, self.tables([chain], Self::table)),
            (f::Method::OPERATORS, operators),
            (f::Method::DELEGATES, self.words(&[])),
            (f::Method::ARENA_SIZES, self.vector(&[&[0], &method.arenas[..]].concat())),
        ];
        self.table(fields)
    }

    fn instruction<'p>(
        &mut self,
        instruction: &'p Instruction,
        operators: &mut Vec<&'p str>,
    ) -> Offset {
        let index = |value: &usize| U32(*value as u32);
        let (tag, action) = match instruction {
            Instruction::Kernel { operator, args } => {
                let known =
                    operators.iter().position(|known| known == operator).unwrap_or_else(|| {
                        operators.push(operator);
                        operators.len() - 1
                    });
                let fields = [
                    (f::KernelCall::OPERATOR, index(&known)),
                    (f::KernelCall::ARGS, self.words(args)),
                ];
                (f::Action::KERNEL_CALL, self.table(fields))
            }
            Instruction::Move { from, to } => (
                f::Action::MOVE_CALL,
                self.table([(f::MoveCall::FROM, index(from)), (f::MoveCall::TO, index(to))]),
            ),
            Instruction::JumpFalse { condition, destination } => {
                let fields = [
                    (f::JumpFalseCall::CONDITION, index(condition)),
                    (f::JumpFalseCall::DESTINATION, index(destination)),
                ];
                (f::Action::JUMP_FALSE_CALL, self.table(fields))
            }
            Instruction::Free { value } => {
                (f::Action::FREE_CALL, self.table([(f::FreeCall::VALUE, index(value))]))
            }
        };
        self.union(f::Instruction::ACTION, tag, action)
    }

    fn value<'p>(&mut self, value: &'p Value, segments: &mut Segments<'p>) -> Offset {
        let (tag, boxed) = match value {
            Value::Tensor(tensor) => {
                let tensor = self.tensor(tensor, segments);
                return self.union(f::Value::CONTENT, f::Content::TENSOR, tensor);
            }
            Value::None => (f::Content::NULL, Absent),
            Value::Scalar(Scalar::Bool(truth)) => (f::Content::BOOL, U8((*truth).into())),
            Value::Scalar(Scalar::Int(integer)) => (f::Content::INT, U64(integer.cast_unsigned())),
            Value::Scalar(Scalar::Float(float)) => (f::Content::DOUBLE, U64(float.to_bits())),
            Value::Str(text) => (f::Content::STRING, self.string(text)),
            Value::Ints(items) => (
                f::Content::INT_LIST,
                self.vector(&items.iter().map(|&item| item as u64).collect::<Vec<_>>()),
            ),
            Value::Floats(items) => (f::Content::DOUBLE_LIST, self.vector(items)),
            Value::Bools(items) => (f::Content::BOOL_LIST, self.vector(items)),
            Value::Tensors(items) => (f::Content::TENSOR_LIST, self.words(items)),
            Value::OptionalTensors(items) => (f::Content::OPTIONAL_TENSOR_LIST, self.words(items)),
        };
        let boxed = self.table([(BOXED, boxed)]);
        self.union(f::Value::CONTENT, tag, boxed)
    }

    fn tensor<'p>(&mut self, tensor: &'p Tensor, segments: &mut Segments<'p>) -> Offset {
        let pool = if tensor.allocation.is_some() {
            &mut segments.initial_values
        } else {
            &mut segments.constants
        };
        let allocation = tensor.allocation.map_or(Absent, |place| {
            To(self.table([
                (f::Allocation::ARENA, U32(place.arena as u32 + 1)),
                (f::Allocation::OFFSET_LOW, U32(place.offset as u32)),
                (f::Allocation::OFFSET_HIGH, U32((place.offset >> 32) as u32)),
            ]))
        });
        let index = tensor.data.as_ref().map_or(0, |data| pool.add(data));
        let (index, hidden) = if tensor.hides_data { (0, index) } else { (index, 0) };
        let extra = tensor.name.as_ref().map_or(Absent, |name| {
            let name = self.string(name);
            To(self.table([
                (f::TensorExtra::INITIAL_VALUES_INDEX, U64(hidden.into())),
                (f::TensorExtra::NAME, name),
            ]))
        });
        let fields = [
            (f::Tensor::SIZES, self.words(&tensor.sizes)),
            (f::Tensor::DIM_ORDER, self.vector(&(0..tensor.sizes.len() as u8).collect::<Vec<_>>())),
            (f::Tensor::DATA_INDEX, U32(index)),
            (f::Tensor::ALLOCATION, allocation),
            (f::Tensor::EXTRA, extra),
            (f::Tensor::DTYPE, U8(tensor.dtype as u8)),
            (f::Tensor::DYNAMISM, U8(tensor.dynamic.into())),
        ];
        self.table(fields)
    }

    fn stack_traces(&mut self, sources: &[Option<SourceLine>]) -> Field {
        if sources.iter().all(Option::is_none) {
            return Absent;
        }
        let mut written = HashMap::new();
        self.tables(sources, |w, source| {
            *written.entry(source).or_insert_with(|| {
                let frames = w.tables(source, Self::frame);
                w.table([(f::StackTrace::FRAMES, frames)])
            })
        })
    }

    fn frame(&mut self, source: &SourceLine) -> Offset {
        let fields = [
            (f::Frame::FILE, self.string(&source.file)),
            (f::Frame::LINE, U32(source.line)),
            (f::Frame::FUNCTION, self.string(&source.function)),
            (f::Frame::CODE, self.string(&source.code)),
        ];
        self.table(fields)
    }

    fn offsets(&mut self, segment: u32, pool: &Pool<'_>) -> Offset {
        let offsets = self.vector(&pool.offsets());
        self.table([
            (f::SegmentOffsets::SEGMENT, U32(segment)),
            (f::SegmentOffsets::OFFSETS, offsets),
        ])
    }

    fn union(&mut self, position: u8, tag: u8, content: Offset) -> Offset {
        self.table([(position, To(content)), (position - 1, U8(tag))])
    }

    fn table<const N: usize>(&mut self, fields: [(u8, Field); N]) -> Offset {
        let start = self.builder.start_table();
        for (position, field) in fields {
            let slot = field_index_to_field_offset(position.into());
            match field {
                U8(number) => self.builder.push_slot(slot, number, 0),
                U32(number) => self.builder.push_slot(slot, number, 0),
                U64(number) => self.builder.push_slot(slot, number, 0),
                To(offset) => self.builder.push_slot_always(slot, offset),
                Absent => {}
            }
        }
        self.builder.end_table(start).as_union_value()
    }

    fn tables<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Offset,
    ) -> Field {
        let tables: Vec<_> = items.into_iter().map(|item| write(self, item)).collect();
        self.vector(&tables)
    }

    fn vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Field {
        To(self.builder.create_vector(items).as_union_value())
    }

    fn words(&mut self, items: &[usize]) -> Field {
        let entry = self.words.entry(items.iter().map(|&item| item as u32).collect());
        To(*entry.or_insert_with_key(|words| self.builder.create_vector(words).as_union_value()))
    }

    fn string(&mut self, text: &str) -> Field {
        To(self.builder.create_shared_string(text).as_union_value())
    }
}
