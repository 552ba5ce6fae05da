//! The instructions of a method.

use super::Indices;
use super::fields::{self, Action, DelegateCall, Frame, JumpFalseCall, KernelCall, MoveCall};
use super::flatbuffer::{Table, Tables};
use crate::LoadError;

/// One instruction. Its numbers index the method's values, unless they say otherwise.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Instruction<'a> {
    /// Calls one of the method's operators. `args` may end with the result once more.
    Kernel { operator: usize, args: Indices<'a> },
    /// Calls one of the method's delegates.
    Delegate { delegate: usize, args: Indices<'a> },
    /// Makes `to` stand for the tensor that `from` stands for, or copies a number.
    Move { from: usize, to: usize },
    /// Goes to the instruction `destination` unless all of `condition` is true.
    JumpFalse { condition: usize, destination: usize },
    /// Says that a tensor is no longer needed.
    Free { value: usize },
}

impl<'a> Instruction<'a> {
    pub(super) fn parse(instructions: &Tables<'a>, index: usize) -> Result<Self, LoadError> {
        let (tag, action) = instructions.get(index)?.union(fields::Instruction::ACTION)?;
        Ok(match tag {
            Action::KERNEL_CALL => Self::Kernel {
                operator: action.index(KernelCall::OPERATOR)?,
                args: Indices::narrow(action.vector(KernelCall::ARGS)?),
            },
            Action::DELEGATE_CALL => Self::Delegate {
                delegate: action.index(DelegateCall::DELEGATE)?,
                args: Indices::narrow(action.vector(DelegateCall::ARGS)?),
            },
            Action::MOVE_CALL => {
                Self::Move { from: action.index(MoveCall::FROM)?, to: action.index(MoveCall::TO)? }
            }
            Action::JUMP_FALSE_CALL => Self::JumpFalse {
                condition: action.index(JumpFalseCall::CONDITION)?,
                destination: action.index(JumpFalseCall::DESTINATION)?,
            },
            Action::FREE_CALL => Self::Free { value: action.index(fields::FreeCall::VALUE)? },
            _ => return Err(LoadError::Malformed("an instruction is unknown")),
        })
    }
}

/// One frame of a Python stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine<'a> {
    /// The file's name.
    pub file: &'a str,
    /// The line's number.
    pub line: u32,
    /// The function's name.
    pub function: &'a str,
    /// The line's text.
    pub code: &'a str,
}

impl<'a> SourceLine<'a> {
    pub(super) fn parse(frame: Table<'a>) -> Result<Self, LoadError> {
        Ok(Self {
            file: frame.string(Frame::FILE)?,
            line: frame.u32(Frame::LINE)?,
            function: frame.string(Frame::FUNCTION)?,
            code: frame.string(Frame::CODE)?,
        })
    }
}
