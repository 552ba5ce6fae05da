//! Reads a Python pickle as data. A call is noted with its arguments, and never made.

use std::collections::HashMap;
use std::ops::Index;

use crate::Error;
use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) struct ObjectId(usize);

/// Objects refer to each other by index, so sharing and cycles cost nothing.
pub(super) struct Pickle {
    objects: Vec<Object>,
    pub(super) root: ObjectId,
}

pub(super) enum Object {
    /// `None`, a truth, a float or bytes.
    Opaque,
    Int(i64),
    Str(String),
    /// A tuple or a list, or a dictionary's keys and values in turn.
    Items(Vec<ObjectId>),
    /// A class or a function, as `module.name`.
    Global(String),
    /// What calling `function` would give, and the items that are then put into that.
    Call {
        function: ObjectId,
        args: ObjectId,
        items: Vec<ObjectId>,
    },
    /// What is stored outside the pickle, as a tensor's bytes are.
    Persistent(ObjectId),
}

impl Pickle {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader { rest: bytes, ..Reader::default() };
        let root = reader.run().ok_or_else(|| {
            let at = bytes.len() - reader.rest.len();
            Error::Damaged(format!("its pickled weights cannot be read past byte {at}"))
        })?;
        Ok(Self { objects: reader.objects, root })
    }

    /// A string, or the name of a global.
    pub(super) fn text(&self, id: ObjectId) -> Option<&str> {
        match &self[id] {
            Object::Str(text) | Object::Global(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn count(&self, id: ObjectId) -> Option<usize> {
        match self[id] {
            Object::Int(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub(super) fn items(&self, id: ObjectId) -> &[ObjectId] {
        match &self[id] {
            Object::Items(items) | Object::Call { items, .. } => items,
            _ => &[],
        }
    }

    /// A dictionary's entries whose keys are strings.
    pub(super) fn entries(&self, id: ObjectId) -> impl Iterator<Item = (&str, ObjectId)> {
        self.items(id)
            .as_chunks()
            .0
            .iter()
            .filter_map(|&[key, value]| Some((self.text(key)?, value)))
    }

    /// The name of the function that would make an object, and its arguments.
    pub(super) fn call(&self, id: ObjectId) -> Option<(&str, &[ObjectId])> {
        let Object::Call { function, args, .. } = self[id] else { return None };
        Some((self.text(function)?, self.items(args)))
    }
}

impl Index<ObjectId> for Pickle {
    type Output = Object;

    fn index(&self, id: ObjectId) -> &Object {
        &self.objects[id.0]
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    objects: Vec<Object>,
    stack: Vec<ObjectId>,
    marks: Vec<usize>,
    memo: HashMap<usize, ObjectId>,
}

impl<'a> Reader<'a> {
    /// Follows the opcodes of protocols 2 to 5. `torch.save` writes the first, unless told otherwise.
    fn run(&mut self) -> Option<ObjectId> {
        loop {
            match self.take(1)?[0] {
                b'.' => return self.stack.pop(),
                0x80 => drop(self.take(1)?),
                // The length of a frame.
                0x95 => drop(self.take(8)?),
                0x94 => drop(self.memo.insert(self.memo.len(), *self.stack.last()?)),
                b'(' => self.marks.push(self.stack.len()),
                opcode @ (b'q' | b'r') => {
                    let key = self.unsigned(if opcode == b'q' { 1 } else { 4 })?;
                    self.memo.insert(key, *self.stack.last()?);
                }
                opcode @ (b'h' | b'j') => {
                    let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                    self.stack.push(*self.memo.get(&key)?);
                }
                b'a' => self.fill(Some(1))?,
                b's' => self.fill(Some(2))?,
                b'e' | b'u' | 0x90 => self.fill(None)?,
                // An object's state, which no tensor needs.
                b'b' => drop(self.stack.pop()?),
                opcode => {
                    let object = self.object(opcode)?;
                    self.stack.push(ObjectId(self.objects.len()));
                    self.objects.push(object);
                }
            }
        }
    }

    fn object(&mut self, opcode: u8) -> Option<Object> {
        Some(match opcode {
            b'N' | 0x88 | 0x89 => Object::Opaque,
            b'G' => self.take(8).map(|_| Object::Opaque)?,
            b'K' => Object::Int(self.unsigned(1)? as i64),
            b'M' => Object::Int(self.unsigned(2)? as i64),
            b'J' => self.signed(4)?,
            0x8a => self.unsigned(1).and_then(|width| self.signed(width))?,
            0x8c | b'X' => {
                let bytes = self.counted(if opcode == b'X' { 4 } else { 1 })?;
                Object::Str(String::from_utf8_lossy(bytes).into_owned())
            }
            b'C' => self.counted(1).map(|_| Object::Opaque)?,
            b'B' => self.counted(4).map(|_| Object::Opaque)?,
            0x93 => {
                match self.pop(Some(2))?.iter().map(|id| &self.objects[id.0]).collect::<Vec<_>>()[..]
                {
                    // A long name could be used many times over from the memo.
                    [Object::Str(module), Object::Str(name)] if module.len() + name.len() < 256 => {
                        Object::Global(format!("{module}.{name}"))
                    }
                    _ => return None,
                }
            }
            b'c' => Object::Global(format!("{}.{}", self.line()?, self.line()?)),
            b')' | b']' | b'}' | 0x8f => Object::Items(Vec::new()),
            0x85..=0x87 => Object::Items(self.pop(Some(usize::from(opcode - 0x84)))?),
            b't' | 0x91 => Object::Items(self.pop(None)?),
            b'R' | 0x81 => {
                let (args, function) = (self.stack.pop()?, self.stack.pop()?);
                Object::Call { function, args, items: Vec::new() }
            }
            b'Q' => Object::Persistent(self.stack.pop()?),
            _ => return None,
        })
    }

    /// Takes this many objects off the stack, or else all since the last mark.
    fn pop(&mut self, count: Option<usize>) -> Option<Vec<ObjectId>> {
        let start = count.map_or_else(|| self.marks.pop(), |n| self.stack.len().checked_sub(n))?;
        (start <= self.stack.len()).then(|| self.stack.split_off(start))
    }

    fn fill(&mut self, count: Option<usize>) -> Option<()> {
        let more = self.pop(count)?;
        match &mut self.objects[self.stack.last()?.0] {
            Object::Items(items) | Object::Call { items, .. } => items.extend(more),
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// Bytes, after their count in so many.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.unsigned(width).and_then(|len| self.take(len))
    }

    fn line(&mut self) -> Option<&'a str> {
        let len = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.take(len + 1)?[..len]).ok()
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Option<Object> {
        let bytes = self.take(width)?;
        let sign = -i64::from(bytes.last().is_some_and(|&top| top >= 0x80));
        let number = bytes.iter().rfold(sign, |number, &byte| number << 8 | i64::from(byte));
        Some(if width <= 8 { Object::Int(number) } else { Object::Opaque })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_call_is_read_as_its_name_and_arguments() {
        let pickle =
            Pickle::parse(b"\x80\x02cbuiltins\nrange\nM\x00\x01J\xff\xff\xff\xff\x86R.").unwrap();
        let (function, args) = pickle.call(pickle.root).unwrap();
        assert_eq!((function, pickle.count(args[0])), ("builtins.range", Some(256)));
        assert!(matches!(pickle[args[1]], Object::Int(-1)));
    }

    #[test]
    fn later_protocols_name_a_global_from_the_stack() {
        let pickle =
            Pickle::parse(b"\x80\x05\x95\0\0\0\0\0\0\0\0\x8c\x01a\x94\x8c\x01b\x94\x93h\x01\x85R.")
                .unwrap();
        let (function, args) = pickle.call(pickle.root).unwrap();
        assert_eq!((function, pickle.text(args[0])), ("a.b", Some("b")));
    }

    proptest! {
        #[test]
        fn a_pickle_that_never_stops_is_an_error(
            opcodes in prop::collection::vec(prop::sample::select(&b"(qhaseub}]tRQKXc\n\x00\x01\x85\x8a"[..]), 0..40)
        ) {
            prop_assert!(Pickle::parse(&opcodes).is_err());
        }
    }
}
