//! The one declaration of an operator, which the runtime, the emitter and the verifier all read.

use crate::lead::LeadFn;
use crate::memory::Idiom;
use crate::{Arguments, Call, KernelError, StaticCall};

/// The function that computes an operator.
pub type Kernel = fn(&Call<'_>) -> Result<(), KernelError>;

/// The operators that a method may call, in groups. Firmware lists only those that it needs, and
/// links no others; [`ops::ALL`](crate::ops::ALL) lists them all.
pub type OperatorSet<'a> = &'a [&'static [Operator]];

type ScratchFn = fn(&StaticCall<'_>) -> Result<usize, KernelError>;
type WorkFn = fn(&Call<'_>) -> Result<u64, KernelError>;
type IdiomFn = fn(&Call<'_>) -> Option<Idiom>;

/// An operator: its schema and its kernel.
///
/// The schema is PyTorch's, with a [`Role`] in front of each parameter that is not plainly read:
///
/// ```
/// use arenite_runtime::Operator;
///
/// const DOUBLE: Operator = Operator::new("mine::double.out(reuse Tensor self, out Tensor out)", |call| {
///     call.copy_to_output(0, 1)?.data::<f32>()?.iter_mut().for_each(|x| *x *= 2.0);
///     Ok(())
/// });
/// assert_eq!(DOUBLE.name(), "mine::double.out");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    schema: &'static str,
    name_len: u8,
    arity: u8,
    in_stock: bool,
    /// A bit for each parameter of the role.
    pub(crate) written: u32,
    pub(crate) reused: u32,
    pub(crate) unread: u32,
    /// The views and the numbers that it sets.
    pub(crate) rebound: u32,
    pub(crate) kernel: Kernel,
    pub(crate) idiom: Option<IdiomFn>,
    pub(crate) scratch: Option<ScratchFn>,
    #[cfg(feature = "std")]
    pub(crate) multiply_adds: Option<WorkFn>,
    pub(crate) lead: Option<LeadFn>,
    /// Asks `lead` about a call. It is here so that only a firmware with such an operator links it.
    pub(crate) lead_of_call: Option<fn(&Call<'_>) -> Option<usize>>,
}

/// What an operator does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It is read. The schema has no word for this.
    Read,
    /// `reuse`: it is read, and the first output may have exactly its bytes.
    Reuse,
    /// `meta`: only its shape and dtype are read.
    Meta,
    /// `out`: it is overwritten.
    Out,
    /// `inout`: part of it is overwritten, and the rest is kept.
    InOut,
    /// `view`: it is pointed at the bytes of the first argument.
    View,
}

/// The type of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named as in the schema")]
pub enum ParamType {
    Tensor,
    Tensors,
    OptionalTensors,
    Scalar,
    Int,
    Ints,
    Float,
    Floats,
    Bool,
    Bools,
    Str,
}

/// One parameter of an [`Operator`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in PyTorch.
    pub name: &'static str,
    /// What the operator does with it.
    pub role: Role,
    /// Its type.
    pub kind: ParamType,
    /// Whether it may be `None`.
    pub optional: bool,
    /// Its default as Python spells it. A list has no spaces, and a string no quotes.
    pub default: Option<&'static str>,
}

impl Operator {
    /// Declares an operator.
    ///
    /// # Panics
    ///
    /// If the schema is not well formed, which in a `const` is a compile error.
    pub const fn new(schema: &'static str, kernel: Kernel) -> Self {
        let (name, mut rest) = split_schema(schema);
        assert!(name.len() <= u8::MAX as usize, "the operator's name is too long");
        let (mut arity, mut written, mut reused, mut unread, mut rebound) = (0, 0, 0, 0, 0);
        while let Some(parameter) = next_parameter(&mut rest) {
            assert!(arity < u32::BITS as u8, "an operator has at most 32 parameters");
            match parameter.role {
                Role::Read => {}
                Role::Reuse => reused |= 1 << arity,
                Role::Out | Role::InOut => written |= 1 << arity,
                Role::Meta | Role::View => unread |= 1 << arity,
            }
            if let (Role::View, _) | (Role::Out, ParamType::Scalar) =
                (parameter.role, parameter.kind)
            {
                rebound |= 1 << arity;
            }
            arity += 1;
        }
        let name_len = name.len() as u8;
        let (in_stock, idiom, scratch) = (true, None, None);
        Self {
            schema,
            name_len,
            arity,
            in_stock,
            written,
            reused,
            unread,
            rebound,
            kernel,
            idiom,
            scratch,
            #[cfg(feature = "std")]
            multiply_adds: None,
            lead: None,
            lead_of_call: None,
        }
    }

    /// Declares the bytes of scratch that the kernel needs, given its tensors' upper bounds.
    pub const fn with_scratch(self, bytes: ScratchFn) -> Self {
        Self { scratch: Some(bytes), ..self }
    }

    /// Declares what a call on static tensors may come down to, with the kernel's very result.
    pub(crate) const fn with_idiom(self, idiom: IdiomFn) -> Self {
        Self { idiom: if cfg!(target_pointer_width = "64") { Some(idiom) } else { None }, ..self }
    }

    /// Declares how many multiply-adds a call takes, for profiles. Firmware leaves this out.
    #[cfg_attr(not(feature = "std"), allow(unused_variables))]
    pub(crate) const fn with_work(self, multiply_adds: WorkFn) -> Self {
        Self {
            #[cfg(feature = "std")]
            multiply_adds: Some(multiply_adds),
            ..self
        }
    }

    /// Declares that the first output may overlap the first argument, if it starts at least a
    /// [lead](crate::lead) before it. The kernel must reach both through [`Call::stream`].
    pub(crate) const fn with_lead(self, bytes: LeadFn) -> Self {
        let is_read = (self.written | self.reused | self.unread) & 1 == 0;
        assert!(is_read && self.written != 0, "a lead needs a plain input and an output");
        Self { lead: Some(bytes), lead_of_call: Some(|call| call.operator().lead(call)), ..self }
    }

    /// Leaves out what a C firmware never asks for: the parameters' names, and the sums behind a lead. Too
    /// short a lead is still an error, but in the kernel and not at load.
    #[doc(hidden)]
    pub const fn stripped(self, name: &'static str) -> Self {
        assert!(self.is_named(name));
        match self.lead {
            _ if cfg!(feature = "std") => self,
            Some(_) => Self {
                schema: name,
                lead: Some(|_, _| Some(1)),
                lead_of_call: Some(|_| Some(1)),
                ..self
            },
            None => Self { schema: name, ..self },
        }
    }

    /// The position of the first output.
    pub(crate) fn first_output(&self) -> usize {
        self.written.trailing_zeros() as usize
    }

    /// How many bytes before its first argument a call's first output must start, if the two are to
    /// overlap. It is at least one. With none, they may not.
    #[doc(hidden)]
    pub fn lead(&self, args: &dyn Arguments) -> Option<usize> {
        self.lead?(args, &args.shape(self.first_output())?).map(|bytes| bytes.max(1))
    }

    /// Declares that stock ExecuTorch has no kernel for this operator.
    pub const fn not_in_stock(self) -> Self {
        Self { in_stock: false, ..self }
    }

    /// The operator in `set` with this name and overload, as a program spells them.
    pub fn find(set: OperatorSet<'_>, name: &str, overload: &str) -> Option<&'static Self> {
        set.iter().find_map(|group| group.iter().find(|known| known.answers_to(name, overload)))
    }

    pub(crate) fn answers_to(&self, name: &str, overload: &str) -> bool {
        let full = self.schema.as_bytes().get(..self.name_len.into());
        match full.and_then(|full| full.strip_prefix(name.as_bytes())) {
            Some([b'.', rest @ ..]) => rest == overload.as_bytes(),
            Some([]) => overload.is_empty(),
            _ => false,
        }
    }

    /// Whether this is its full name.
    pub(crate) const fn is_named(&self, name: &str) -> bool {
        let mut left = name.len();
        if left != self.name_len as usize {
            return false;
        }
        while left > 0 && name.as_bytes()[left - 1] == self.schema.as_bytes()[left - 1] {
            left -= 1;
        }
        left == 0
    }

    /// Its full name, such as `aten::add.out`.
    pub fn name(&self) -> &'static str {
        self.schema.get(..self.name_len.into()).unwrap_or_default()
    }

    /// Its name in the two parts that a program keeps, such as `aten::add` and `out`.
    pub fn name_and_overload(&self) -> (&'static str, &'static str) {
        split_at_first(self.name(), b'.')
    }

    /// Its parameters in order.
    pub fn parameters(&self) -> impl Iterator<Item = Parameter> + Clone + use<> {
        let (_, mut rest) = split_schema(self.schema);
        core::iter::from_fn(move || next_parameter(&mut rest))
    }

    /// Its number of parameters.
    pub fn arity(&self) -> usize {
        self.arity.into()
    }

    /// Whether stock ExecuTorch can run it.
    pub fn is_in_stock(&self) -> bool {
        self.in_stock
    }
}

const fn split_schema(schema: &'static str) -> (&'static str, &'static str) {
    let (name, rest) = split_at_first(schema, b'(');
    (name, split_at_first(rest, b')').0)
}

/// Takes `[role] type[?] name[=default][, ]` off the front of `rest`.
const fn next_parameter(rest: &mut &'static str) -> Option<Parameter> {
    if rest.is_empty() {
        return None;
    }
    let mut word = next_word(rest);
    let role = match word.as_bytes() {
        b"reuse" => Role::Reuse,
        b"meta" => Role::Meta,
        b"out" => Role::Out,
        b"inout" => Role::InOut,
        b"view" => Role::View,
        _ => Role::Read,
    };
    if !matches!(role, Role::Read) {
        word = next_word(rest);
    }
    let (word, optional) = strip_last(word, b'?');
    let kind = match word.as_bytes() {
        b"Tensor" => ParamType::Tensor,
        b"Tensor[]" => ParamType::Tensors,
        b"Tensor?[]" => ParamType::OptionalTensors,
        b"Scalar" => ParamType::Scalar,
        b"int" => ParamType::Int,
        b"int[]" => ParamType::Ints,
        b"float" => ParamType::Float,
        b"float[]" => ParamType::Floats,
        b"bool" => ParamType::Bool,
        b"bool[]" => ParamType::Bools,
        b"str" => ParamType::Str,
        _ => panic!("unknown type in an operator's schema"),
    };
    let (name, default) = split_at_first(strip_last(next_word(rest), b',').0, b'=');
    assert!(!name.is_empty(), "a parameter in an operator's schema has no name");
    let default = if default.is_empty() { None } else { Some(default) };
    Some(Parameter { name, role, kind, optional, default })
}

const fn next_word(rest: &mut &'static str) -> &'static str {
    let (word, after) = split_at_first(rest, b' ');
    *rest = after;
    word
}

const fn split_at_first(text: &'static str, separator: u8) -> (&'static str, &'static str) {
    let mut at = 0;
    while at < text.len() {
        if text.as_bytes()[at] == separator {
            return (text.split_at(at).0, text.split_at(at + 1).1);
        }
        at += 1;
    }
    (text, "")
}

const fn strip_last(text: &'static str, last: u8) -> (&'static str, bool) {
    match text.as_bytes() {
        [head @ .., found] if *found == last => (text.split_at(head.len()).0, true),
        _ => (text, false),
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_schema_gives_roles_types_and_defaults() {
        let schema = "aten::x.out(reuse Tensor self, int[]? dim=[1,2], out Tensor[] out)";
        let operator = Operator::new(schema, |_| Ok(()));
        let facts = |p: Parameter| (p.name, p.role, p.kind, p.optional, p.default);
        assert_eq!(operator.name_and_overload(), ("aten::x", "out"));
        assert_eq!(
            operator.parameters().map(facts).collect::<Vec<_>>(),
            [
                ("self", Role::Reuse, ParamType::Tensor, false, None),
                ("dim", Role::Read, ParamType::Ints, true, Some("[1,2]")),
                ("out", Role::Out, ParamType::Tensors, false, None),
            ]
        );
        assert_eq!((operator.reused, operator.written), (0b001, 0b100));
    }
}
