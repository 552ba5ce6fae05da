//! Writes a method as a firmware keeps it. [`bound`] describes the encoding.

use std::collections::HashMap;

use arenite_runtime::format::bound::{self, HEADER_WORDS, Header, TAG_BITS, instruction, value};
use arenite_runtime::format::fields::QUANTIZATION_KEY_PREFIX;
use arenite_runtime::format::{Indices, Instruction, TensorMeta, Value};
use arenite_runtime::{MethodMeta, Scalar};

/// That of the widest dtype.
const DATA_ALIGNMENT: usize = 8;

/// Gives nothing for a method that is too large for the encoding. `needs` are those of [`Header::Needs`].
pub(super) fn bind(meta: &MethodMeta<'_>, needs: [u64; 4]) -> Option<Vec<u8>> {
    let mut writer =
        Writer { meta, words: vec![0; HEADER_WORDS], written: HashMap::new(), data: Vec::new() };
    let values: Vec<_> = meta.values().map(|it| writer.value(it.ok()?)).collect::<Option<_>>()?;
    let instructions: Vec<_> =
        meta.instructions().map(|it| writer.instruction(it.ok()?)).collect::<Option<_>>()?;
    let mut operators = Vec::new();
    for index in 0..meta.operator_count().ok()? {
        let (name, overload) = meta.operator(index).ok()?;
        operators.extend([writer.list(0, name.as_bytes())?, writer.list(0, overload.as_bytes())?]);
    }
    let quantization = format!("{QUANTIZATION_KEY_PREFIX}{}", meta.name());
    let quantization = meta.program().named_data(&quantization).ok()?.unwrap_or_default();
    for (field, bytes) in [
        (Header::Name, meta.name().into()),
        (Header::Inputs, indices(meta.inputs())),
        (Header::Outputs, indices(meta.outputs())),
        (Header::Arenas, meta.arenas().flat_map(u64::to_le_bytes).collect()),
        (Header::Quantization, quantization.to_vec()),
        (Header::Values, bytes_of(values)),
        (Header::Instructions, bytes_of(instructions)),
        (Header::Operators, bytes_of(operators)),
    ] {
        writer.words[field as usize] = writer.list(0, &bytes)?;
    }
    writer.words[Header::Magic as usize] = u32::from_le_bytes(bound::MAGIC);
    writer.words[Header::Release as usize] = bound::RELEASE;
    for (word, bytes) in writer.words[Header::Needs as usize..].iter_mut().zip(needs) {
        *word = bytes.try_into().ok()?;
    }
    writer.finish()
}

struct Writer<'m> {
    meta: &'m MethodMeta<'m>,
    words: Vec<u32>,
    /// Where each list is.
    written: HashMap<Vec<u8>, usize>,
    /// Each tensor's bytes, with the word that is to say where they are.
    data: Vec<(&'m [u8], usize)>,
}

impl<'m> Writer<'m> {
    fn value(&mut self, value: Value<'m>) -> Option<u32> {
        match value {
            Value::None => Some(value::NONE),
            Value::Scalar(Scalar::Bool(truth)) => entry(value::BOOL, truth.into()),
            Value::Scalar(Scalar::Int(int)) if int.unsigned_abs() < 1 << (31 - TAG_BITS) => {
                Some(value::SMALL_INT | (int as u32) << TAG_BITS)
            }
            Value::Scalar(Scalar::Int(int)) => self.list(value::INT, &int.to_le_bytes()),
            Value::Scalar(Scalar::Float(float)) => self.list(value::FLOAT, &float.to_le_bytes()),
            Value::Tensor(tensor) => self.tensor(&tensor),
            Value::Str(text) => self.list(value::STR, text.as_bytes()),
            Value::Ints(items) => self.list(value::INTS, &indices(items)),
            Value::Floats(items) => self.list(value::FLOATS, items.as_flattened()),
            Value::Bools(items) => self.list(value::BOOLS, items),
            Value::Tensors(items) | Value::OptionalTensors(items) => {
                self.list(value::TENSORS, &indices(items))
            }
            _ => None,
        }
    }

    fn tensor(&mut self, tensor: &TensorMeta<'m>) -> Option<u32> {
        let (place, data) = (tensor.allocation(), self.meta.data_of(tensor).ok()?);
        let arena = place.map_or(0, |place| place.arena as u32 + 1);
        let flags = tensor.dtype() as u32
            + value::DYNAMIC * u32::from(tensor.is_dynamic())
            + value::ARENA * arena;
        let sizes = bytes_of(tensor.shape().iter().map(|&size| size as u32));
        let offset = place.map_or(0, |place| place.offset).try_into().ok()?;
        let mut record = vec![self.list(flags, &sizes)?, offset];
        let is_state = place.is_some() && (data.is_some() || tensor.name().is_some());
        if is_state {
            record.extend([0, self.list(0, tensor.name().unwrap_or_default().as_bytes())?]);
        }
        let at = self.words.len();
        self.words.extend(record);
        self.data.extend(data.map(|bytes| (bytes, at + 1 + usize::from(is_state))));
        entry(if is_state { value::STATE } else { value::TENSOR }, at)
    }

    fn instruction(&mut self, it: Instruction<'_>) -> Option<u32> {
        let (tag, operands) = match it {
            Instruction::Kernel { operator, args } => {
                (instruction::KERNEL + operator as u32, args.iter().collect())
            }
            Instruction::Move { from, to } => (instruction::MOVE, vec![from, to]),
            Instruction::JumpFalse { condition, destination } => {
                (instruction::JUMP_FALSE, vec![condition, destination])
            }
            Instruction::Free { value } => (instruction::FREE, vec![value]),
            _ => return None,
        };
        self.list(tag, &bytes_of(operands.into_iter().map(|operand| operand as u32)))
    }

    fn list(&mut self, tag: u32, bytes: &[u8]) -> Option<u32> {
        let at = *self.written.entry(bytes.to_vec()).or_insert(self.words.len());
        if at == self.words.len() {
            let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &it| word << 8 | u32::from(it));
            self.words.push(bytes.len() as u32);
            self.words.extend(bytes.chunks(4).map(word));
        }
        entry(tag, at)
    }

    /// Tensors that share their bytes in the program share them here. The longest of each is first.
    fn finish(mut self) -> Option<Vec<u8>> {
        self.data.sort_by_key(|(bytes, _)| (bytes.as_ptr(), std::cmp::Reverse(bytes.len())));
        let (mut weights, start) = (Vec::new(), 4 * self.words.len());
        for sharing in self.data.chunk_by(|(a, _), (b, _)| a.as_ptr() == b.as_ptr()) {
            let offset = (start + weights.len()).next_multiple_of(DATA_ALIGNMENT);
            weights.resize(offset - start, 0);
            weights.extend_from_slice(sharing[0].0);
            for &(_, word) in sharing {
                self.words[word] = offset.try_into().ok()?;
            }
        }
        Some([bytes_of(self.words), weights].concat())
    }
}

fn entry(tag: u32, at: usize) -> Option<u32> {
    let at = u32::try_from(at).ok()?.checked_mul(1 << TAG_BITS)?;
    (tag < 1 << TAG_BITS).then_some(at | tag)
}

fn bytes_of(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn indices(indices: Indices<'_>) -> Vec<u8> {
    bytes_of(indices.iter().map(|index| index as u32))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use arenite_runtime::{Bytes, Program};

    use super::*;

    /// All that running a method depends on, whatever its encoding.
    fn contents(meta: &MethodMeta<'_>) -> Vec<String> {
        let list = |indices: Indices<'_>| format!("{:?}", indices.iter().collect::<Vec<_>>());
        let values = meta.values().map(|value| match value.unwrap() {
            Value::Tensor(it) => {
                let data = meta.data_of(&it).unwrap();
                format!("{:?}", (it.dtype(), it.shape(), it.is_dynamic(), it.allocation(), data))
            }
            Value::Ints(it) | Value::Tensors(it) | Value::OptionalTensors(it) => list(it),
            other => format!("{other:?}"),
        });
        let instructions = meta.instructions().map(|it| match it.unwrap() {
            Instruction::Kernel { operator, args } => {
                format!("{:?} {}", meta.operator(operator), list(args))
            }
            other => format!("{other:?}"),
        });
        values.chain(instructions).chain([meta.inputs(), meta.outputs()].map(list)).collect()
    }

    #[test]
    fn every_golden_method_for_a_board_reads_back_as_it_was() {
        let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/2"));
        let files: Vec<_> =
            cases.unwrap().flat_map(|case| Bytes::open(case?.path().join("mcu.pte"))).collect();
        assert!(files.len() > 5);
        for file in &files {
            for meta in Program::parse(file).unwrap().methods().unwrap().flatten() {
                let bytes = Bytes::copy_of(&bind(&meta, [0; 4]).unwrap()).unwrap();
                assert_eq!(contents(&bound::parse(&bytes).unwrap()), contents(&meta));
            }
        }
    }
}
