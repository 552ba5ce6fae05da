//! Sizes that may depend on the inputs.
//!
//! A size is a polynomial in a normal form, so two that are equal as polynomials compare equal.
//! Its bounds come from interval arithmetic: always safe, and exact where it is monotonic.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::{Add, Mul, RangeInclusive, Sub};
use std::sync::Arc;
use std::{fmt, iter};

/// Products of sums grow exponentially. Of a size with more atoms, only the bounds are kept.
const MAX_ATOMS: usize = 1024;

/// The size of a dimension, or any other integer that shapes are computed from.
///
/// Two are equal if they are certain to be. Those that are not may still agree at run time.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Repr {
    Fixed(i64),
    /// Products of sorted atoms, with their coefficients. At least one product has an atom.
    Sum(Arc<BTreeMap<Vec<Atom>, i64>>),
}

/// A factor that is not itself a polynomial.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    Symbol { name: Arc<str>, min: i64, max: i64 },
    Apply(Function, Dim, Dim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Function {
    FloorDiv,
    Mod,
    Min,
    Max,
}

impl Dim {
    /// A size that is only known at run time. Sizes with the same name and range are equal, and
    /// `i64::MAX` stands for no upper bound.
    pub fn dynamic(name: &str, range: RangeInclusive<i64>) -> Self {
        match range.into_inner() {
            (min, max) if min == max => min.into(),
            (min, max) => Atom::Symbol { name: name.into(), min, max }.into(),
        }
    }

    /// Its value, if that never changes.
    pub fn fixed(&self) -> Option<i64> {
        match self.0 {
            Repr::Fixed(value) => Some(value),
            Repr::Sum(_) => None,
        }
    }

    /// Bounds on its value.
    pub fn range(&self) -> RangeInclusive<i64> {
        let (min, max) = self.bounds();
        min..=max
    }

    pub(crate) fn is(&self, value: i64) -> bool {
        self.fixed() == Some(value)
    }

    /// Whether it is certain to be at most `other`.
    pub(crate) fn at_most(&self, other: &Self) -> bool {
        self.bounds().1 <= other.bounds().0 || (other.clone() - self.clone()).bounds().0 >= 0
    }

    pub(crate) fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(1.into(), |product, dim| product * dim.clone())
    }

    /// Python's `//`.
    pub(crate) fn floor_div(&self, divisor: &Self) -> Self {
        match (self.fixed(), divisor.fixed()) {
            (Some(a), Some(b @ 1..)) => a.div_euclid(b).into(),
            _ => self.exact_div(divisor).unwrap_or_else(|| self.apply(Function::FloorDiv, divisor)),
        }
    }

    /// Python's `%`.
    pub(crate) fn modulo(&self, divisor: &Self) -> Self {
        match (self.fixed(), divisor.fixed()) {
            (Some(a), Some(b @ 1..)) => a.rem_euclid(b).into(),
            _ if self.exact_div(divisor).is_some() => 0.into(),
            _ => self.apply(Function::Mod, divisor),
        }
    }

    pub(crate) fn lesser(&self, other: &Self) -> Self {
        self.ordered(other).map_or_else(|| self.apply(Function::Min, other), |(low, _)| low.clone())
    }

    pub(crate) fn greater(&self, other: &Self) -> Self {
        self.ordered(other)
            .map_or_else(|| self.apply(Function::Max, other), |(_, high)| high.clone())
    }

    /// Each product of atoms, with its coefficient.
    pub(crate) fn terms(&self) -> Vec<(&[Atom], i64)> {
        match &self.0 {
            Repr::Fixed(value) => vec![(&[], *value)],
            Repr::Sum(terms) => terms.iter().map(|(atoms, &scale)| (&atoms[..], scale)).collect(),
        }
    }

    /// The symbol, the scale and the shift, if it is `scale * symbol + shift` and grows.
    pub(crate) fn linear(&self) -> Option<(Self, i64, i64)> {
        let (symbol, scale, shift) = match self.terms()[..] {
            [([symbol @ Atom::Symbol { .. }], scale)] => (symbol, scale, 0),
            [([], shift), ([symbol @ Atom::Symbol { .. }], scale)] => (symbol, scale, shift),
            _ => return None,
        };
        (scale > 0).then(|| (symbol.clone().into(), scale, shift))
    }

    /// The name of a symbol in it that has no upper bound.
    pub(crate) fn open_symbol(&self) -> Option<Arc<str>> {
        self.terms().into_iter().flat_map(|(atoms, _)| atoms).find_map(|atom| match atom {
            Atom::Symbol { name, max, .. } => (*max == i64::MAX).then(|| name.clone()),
            Atom::Apply(_, a, b) => a.open_symbol().or_else(|| b.open_symbol()),
        })
    }

    fn ordered<'a>(&'a self, other: &'a Self) -> Option<(&'a Self, &'a Self)> {
        [(self, other), (other, self)].into_iter().find(|(low, high)| low.at_most(high))
    }

    fn apply(&self, function: Function, other: &Self) -> Self {
        Atom::Apply(function, self.clone(), other.clone()).into()
    }

    /// The quotient by a single product that divides every term.
    fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let [(factors, by)] = divisor.terms()[..] else { return None };
        let quotient = self.terms().into_iter().map(|(atoms, scale)| {
            let mut atoms = atoms.to_vec();
            for factor in factors {
                atoms.remove(atoms.iter().position(|atom| atom == factor)?);
            }
            (scale.checked_rem(by)? == 0).then(|| (atoms, scale / by))
        });
        quotient.collect::<Option<Vec<_>>>().map(Self::sum)
    }

    fn sum(terms: impl IntoIterator<Item = (Vec<Atom>, i64)>) -> Self {
        let mut sum = BTreeMap::<_, i64>::new();
        for (atoms, scale) in terms {
            let total = sum.entry(atoms).or_default();
            *total = total.saturating_add(scale);
        }
        sum.retain(|_, scale| *scale != 0);
        if sum.keys().all(Vec::is_empty) {
            return Self(Repr::Fixed(sum.into_values().sum()));
        }
        let exact = Self(Repr::Sum(Arc::new(sum)));
        if exact.atoms() > MAX_ATOMS { Self::opaque(&exact, exact.bounds()) } else { exact }
    }

    /// How many atoms it has, with those inside others.
    fn atoms(&self) -> usize {
        let Repr::Sum(terms) = &self.0 else { return 0 };
        let count = |atom: &Atom| match atom {
            Atom::Symbol { .. } => 1,
            Atom::Apply(_, a, b) => 1 + a.atoms() + b.atoms(),
        };
        terms.keys().flatten().map(count).sum()
    }

    /// A symbol that stands for a size which is too long to spell out.
    fn opaque(content: &impl Hash, (min, max): (i64, i64)) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(content);
        Self::dynamic(&format!("long_{hash:x}"), min..=max)
    }

    fn bounds(&self) -> (i64, i64) {
        if let Repr::Fixed(value) = self.0 {
            return (value, value);
        }
        self.terms().into_iter().fold((0, 0), |(low, high), (atoms, scale)| {
            let times = |so_far, atom: &Atom| corners(so_far, atom.bounds(), i64::saturating_mul);
            let (min, max) = atoms.iter().fold((scale, scale), times);
            (add_bound(low, min, i64::MIN), add_bound(high, max, i64::MAX))
        })
    }
}

impl Atom {
    fn bounds(&self) -> (i64, i64) {
        let (function, a, b) = match self {
            Self::Symbol { min, max, .. } => return (*min, *max),
            Self::Apply(function, a, b) => (function, a.bounds(), b.bounds()),
        };
        let divide = |a: i64, b| if a == i64::MAX { a } else { a.div_euclid(b) };
        match function {
            Function::Min => corners(a, b, i64::min),
            Function::Max => corners(a, b, i64::max),
            Function::FloorDiv if b.0 >= 0 && b.1 > 0 => corners(a, (b.0.max(1), b.1), divide),
            Function::Mod if b.0 >= 0 && b.1 > 0 => (0, b.1 - i64::from(b.1 < i64::MAX)),
            Function::FloorDiv | Function::Mod => (i64::MIN, i64::MAX),
        }
    }
}

/// The order of the normal form. It says nothing of values, which is why a [`Dim`] has none.
impl Ord for Atom {
    fn cmp(&self, other: &Self) -> Ordering {
        let [left, right] = [self, other].map(|atom| match atom {
            Self::Symbol { name, min, max } => (None, Some((name, min, max))),
            Self::Apply(function, a, b) => (Some((function, &a.0, &b.0)), None),
        });
        left.cmp(&right)
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The extremes of a function that is monotonic in each argument.
fn corners(a: (i64, i64), b: (i64, i64), function: impl Fn(i64, i64) -> i64) -> (i64, i64) {
    let values = [function(a.0, b.0), function(a.0, b.1), function(a.1, b.0), function(a.1, b.1)];
    values.into_iter().fold((i64::MAX, i64::MIN), |(min, max), x| (min.min(x), max.max(x)))
}

/// A sum in which `infinity` absorbs everything.
fn add_bound(a: i64, b: i64, infinity: i64) -> i64 {
    if a == infinity || b == infinity { infinity } else { a.saturating_add(b) }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Repr::Fixed(value))
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Self::sum([(vec![atom], 1)])
    }
}

impl<T: Into<Dim>> Add<T> for Dim {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let terms = self.terms().into_iter().chain(other.terms());
        Self::sum(terms.map(|(atoms, scale)| (atoms.to_vec(), scale)))
    }
}

impl<T: Into<Dim>> Sub<T> for Dim {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + other.into() * -1
    }
}

impl<T: Into<Dim>> Mul<T> for Dim {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        if let (Some(a), Some(b)) = (self.fixed(), other.fixed()) {
            return a.saturating_mul(b).into();
        } else if self.atoms() * other.atoms() > MAX_ATOMS {
            let bounds = corners(self.bounds(), other.bounds(), i64::saturating_mul);
            return Self::opaque(&(self, other), bounds);
        }
        let pairs = self.terms().into_iter().flat_map(|a| iter::repeat(a).zip(other.terms()));
        Self::sum(pairs.map(|((a, a_scale), (b, b_scale))| {
            let mut atoms = [a, b].concat();
            atoms.sort();
            (atoms, a_scale.saturating_mul(b_scale))
        }))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |(atoms, scale): (&[Atom], i64)| {
            let scale = (scale != 1 || atoms.is_empty()).then(|| scale.to_string());
            let atoms = atoms.iter().map(|atom| match atom {
                Atom::Symbol { name, .. } => name.escape_debug().to_string(),
                Atom::Apply(function, a, b) => format!("{function:?}({a:?}, {b:?})"),
            });
            scale.into_iter().chain(atoms).collect::<Vec<_>>().join("*")
        };
        f.write_str(&self.terms().into_iter().rev().map(term).collect::<Vec<_>>().join(" + "))
    }
}

#[cfg(test)]
mod tests {
    use super::Dim;

    fn n() -> Dim {
        Dim::dynamic("n", 2..=12)
    }

    #[test]
    fn equal_polynomials_compare_equal() {
        assert_eq!((n() + 1) * (n() - 1), n() * n() - 1);
        assert_eq!((n() * n() * 6).floor_div(&(n() * 2)), n() * 3);
        assert_eq!((n() - n()).fixed(), Some(0));
        assert_eq!(n().lesser(&(n() + 1)), n());
    }

    #[test]
    fn a_product_of_many_sums_keeps_its_bounds_and_equals_itself() {
        let sums: Vec<_> = (0..40).map(|nth| Dim::dynamic(&format!("s{nth}"), 0..=1) + 1).collect();
        assert_eq!(Dim::product(&sums).range(), 1..=1 << 40);
        assert_eq!(Dim::product(&sums), Dim::product(&sums));
        assert_ne!(Dim::product(&sums[1..]), Dim::product(&sums[..39]));
    }

    #[test]
    fn bounds_follow_the_symbols() {
        assert_eq!((Dim::from(3) - n()).floor_div(&4.into()).range(), -3..=0);
        assert_eq!(n().lesser(&5.into()).range(), 2..=5);
        let open = Dim::dynamic("m", 0..=i64::MAX);
        assert_eq!(*(open - 2).floor_div(&2.into()).range().end(), i64::MAX);
    }
}
