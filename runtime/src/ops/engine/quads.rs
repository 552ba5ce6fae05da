//! What an elementwise call on a few floats comes down to; see [`Idiom`].

use crate::Call;
use crate::memory::{Idiom, Quads, Shortcut};

/// For an operator of argument 0.
pub(crate) fn map(call: &Call<'_>, bind: fn(Quads<'_>) -> Shortcut<'_>) -> Option<Idiom> {
    call.tensor(1).ok()?.same_shape(&call.tensor(0).ok()?).then_some(Idiom::Quads {
        a: 0,
        b: 0,
        bind,
    })
}

/// For an operator of arguments 0 and 1, where the second has the last sizes of the first.
pub(crate) fn zip(
    call: &Call<'_>,
    out: usize,
    bind: fn(Quads<'_>) -> Shortcut<'_>,
) -> Option<Idiom> {
    let [a, b, out] =
        [0, 1, out].map(|position| call.tensor(position).ok().map(|tensor| tensor.shape()));
    (a? == out? && a?.ends_with(&b?)).then_some(Idiom::Quads { a: 0, b: 1, bind })
}
