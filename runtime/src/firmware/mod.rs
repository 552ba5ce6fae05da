//! What the source from `arenite embed` is made of. A firmware meets these types through that
//! source, and does not make them itself.

mod io;
mod memory;
mod update;

#[doc(hidden)]
pub use half;
pub use io::{Input, Output};
pub use memory::Memory;
#[doc(hidden)]
pub use memory::{Claim, adopt};
#[doc(hidden)]
pub use update::Capacity;
pub use update::UpdateError;

#[doc(hidden)]
pub use crate::method::Kernels;
use crate::{Operator, ops};

/// The operator in [`ops::ALL`] with this full name. In a constant, this links no other.
///
/// ```
/// use arenite_runtime::{OperatorSet, firmware::operator};
///
/// static OPERATORS: OperatorSet<'_> = &[&[operator("aten::add.out"), operator("aten::relu.out")]];
/// assert_eq!(OPERATORS[0][1].name(), "aten::relu.out");
/// ```
///
/// # Panics
///
/// If there is none, which in a constant is a compile error.
pub const fn operator(name: &str) -> Operator {
    let mut groups = ops::ALL;
    while let [group, later_groups @ ..] = groups {
        let mut operators = *group;
        while let [operator, later @ ..] = operators {
            if operator.is_named(name) {
                return *operator;
            }
            operators = later;
        }
        groups = later_groups;
    }
    panic!("this version of arenite-runtime lacks the operator; embed the program anew")
}

/// The most arenas that a program may have under the C API.
#[doc(hidden)]
pub const MAX_C_ARENAS: usize = 8;

/// The letters of the symbol under which the C library exports an operator.
#[doc(hidden)]
pub fn c_symbol(operator: &Operator) -> impl Iterator<Item = char> + use<> {
    let parts = operator.name().split([':', '.']).filter(|part| !part.is_empty());
    "arenite_op".chars().chain(parts.flat_map(|part| ['_'].into_iter().chain(part.chars())))
}
