//! The positions of the fields in `schema/program.fbs`, and the format's other fixed numbers.
//! The emitter writes with them. They are no part of the public API.

#![allow(missing_docs, non_snake_case, reason = "the schema names and describes them")]

pub const IDENTIFIER: &str = "ET12";
pub const HEADER_MAGIC: &[u8; 4] = b"eh00";
/// The extended header follows the root offset and the identifier.
pub const HEADER_OFFSET: usize = 8;
/// The segments' total size includes a trailer: this mark, and a CRC-32 of all that comes before.
pub const CHECKSUM_MARK: &[u8; 4] = b"aCRC";
pub const CHECKSUM_BYTES: usize = 8;
pub const FORMAT_KEY: &str = "arenite.format";
pub const QUANTIZATION_KEY_PREFIX: &str = "arenite.quantization.";
pub const FORMAT_VERSION: u32 = 2;
/// What a failed assertion gives `gelu` as its approximation, before its message.
pub const ASSERTION_PREFIX: &str = "assertion failed: ";
/// What the name starts with of state that only says whether other state has its initial value.
pub const MARK_PREFIX: &str = "arenite.mark.";
pub const LOCATION_EXTERNAL: u8 = 1;

macro_rules! positions {
    ($($table:ident { $($field:ident = $position:literal),* })*) => {
        $(pub mod $table { $(pub const $field: u8 = $position;)* })*

        #[cfg(test)]
        const POSITIONS: &[(&str, &str, u8)] =
            &[$($((stringify!($table), stringify!($field), $position),)*)*];
    };
}

// A union takes two positions: its tag, then the one given here.
positions! {
    Program {
        VERSION = 0, METHODS = 1, INLINE_CONSTANTS = 2, SEGMENTS = 4, CONSTANTS = 5,
        INITIAL_VALUES = 6, NAMED_DATA = 7
    }
    InlineBuffer { BYTES = 0 }
    Segment { OFFSET = 0, SIZE = 1 }
    SegmentOffsets { SEGMENT = 0, OFFSETS = 1 }
    NamedData { KEY = 0, SEGMENT = 1 }
    Method {
        NAME = 0, TREES = 1, VALUES = 2, INPUTS = 3, OUTPUTS = 4, CHAINS = 5, OPERATORS = 6,
        DELEGATES = 7, ARENA_SIZES = 8
    }
    Trees { INPUTS = 0, OUTPUTS = 1 }
    Operator { NAME = 0, OVERLOAD = 1 }
    Delegate { BACKEND = 0 }
    Value { CONTENT = 1 }
    Content {
        NULL = 1, INT = 2, BOOL = 3, DOUBLE = 4, TENSOR = 5, STRING = 6, INT_LIST = 7,
        DOUBLE_LIST = 8, BOOL_LIST = 9, TENSOR_LIST = 10, OPTIONAL_TENSOR_LIST = 11
    }
    Tensor {
        DTYPE = 0, STORAGE_OFFSET = 1, SIZES = 2, DIM_ORDER = 3, DATA_INDEX = 5, ALLOCATION = 6,
        DYNAMISM = 8, EXTRA = 9
    }
    Allocation { ARENA = 0, OFFSET_LOW = 1, OFFSET_HIGH = 2 }
    TensorExtra { INITIAL_VALUES_INDEX = 0, NAME = 1, LOCATION = 2 }
    Chain { INPUTS = 0, OUTPUTS = 1, INSTRUCTIONS = 2, STACK_TRACES = 3 }
    Instruction { ACTION = 1 }
    Action { KERNEL_CALL = 1, DELEGATE_CALL = 2, MOVE_CALL = 3, JUMP_FALSE_CALL = 4, FREE_CALL = 5 }
    KernelCall { OPERATOR = 0, ARGS = 1 }
    DelegateCall { DELEGATE = 0, ARGS = 1 }
    MoveCall { FROM = 0, TO = 1 }
    JumpFalseCall { CONDITION = 0, DESTINATION = 1 }
    FreeCall { VALUE = 0 }
    StackTrace { FRAMES = 0 }
    Frame { FILE = 0, LINE = 1, FUNCTION = 2, CODE = 3 }
}

/// The one field of each table that boxes a number, a string or a list.
pub const BOXED: u8 = 0;

#[cfg(test)]
mod tests {
    use std::string::String;
    use std::vec::Vec;

    /// The names at each position of a table or a union.
    fn members(schema: &str, name: &str) -> Vec<String> {
        let body = |kind| {
            let (_, rest) = schema.split_once(&std::format!("{kind} {name} {{"))?;
            rest.split('}').next()
        };
        let plain = |text: &str| text.trim().replace('_', "").to_lowercase();
        if let Some(union) = body("union") {
            return ["none"].into_iter().chain(union.split(',')).map(plain).collect();
        }
        let fields = body("table").unwrap().split(';').filter_map(|field| field.split_once(':'));
        let is_union = |kind: &str| schema.contains(&std::format!("union {} ", kind.trim()));
        fields
            .flat_map(|(field, kind)| is_union(kind).then_some("tag").into_iter().chain([field]))
            .map(plain)
            .collect()
    }

    #[test]
    fn the_positions_are_those_of_the_schema() {
        let lines = include_str!("../../../schema/program.fbs").lines();
        let schema: String = lines.filter_map(|line| line.split("//").next()).collect();
        for &(table, field, position) in super::POSITIONS {
            let found = &members(&schema, table)[usize::from(position)];
            assert_eq!(*found, field.replace('_', "").to_lowercase(), "in {table}");
        }
    }
}
