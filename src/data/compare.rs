//! Compares outputs with recorded ones.

use std::fmt;

use arenite_runtime::Scalar;

use super::Array;

/// How far a float may be from the recorded one: `atol + rtol * |recorded|`, as in `numpy.isclose`.
/// NaN matches NaN. Integers and truth values must be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The relative part.
    pub rtol: f64,
    /// The absolute part.
    pub atol: f64,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { rtol: 1e-4, atol: 1e-4 }
    }
}

/// How a call's outputs differ from the recorded ones. An `output` is a position among the former.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Difference {
    /// Fewer outputs were `given` than `recorded`.
    Count { given: usize, recorded: usize },
    /// The dtype or the shape differs.
    Type { output: usize, given: String, recorded: String },
    /// `count` elements differ, and the first is at `index`.
    Elements { output: usize, count: usize, index: Vec<usize>, given: Scalar, recorded: Scalar },
}

impl Tolerance {
    /// Compares the last of `outputs` with `recorded`, since mutated inputs come first and a
    /// recording may lack them.
    pub fn compare_all(self, outputs: &[Array], recorded: &[Array]) -> Vec<Difference> {
        self.compare_with_slack(outputs, recorded, |_| 0.0)
    }

    /// The same, but an output may be further off by what `slack` gives for its position, even if it
    /// is of integers.
    pub(crate) fn compare_with_slack(
        self,
        outputs: &[Array],
        recorded: &[Array],
        slack: impl Fn(usize) -> f64,
    ) -> Vec<Difference> {
        let Some(first) = outputs.len().checked_sub(recorded.len()) else {
            return vec![Difference::Count { given: outputs.len(), recorded: recorded.len() }];
        };
        let pairs = outputs.iter().enumerate().skip(first).zip(recorded);
        pairs
            .filter_map(|((output, given), recorded)| {
                self.compare((output, slack(output)), &given.for_numpy(), &recorded.for_numpy())
            })
            .collect()
    }

    fn compare(
        self,
        (output, slack): (usize, f64),
        given: &Array,
        recorded: &Array,
    ) -> Option<Difference> {
        if (given.dtype(), given.shape()) != (recorded.dtype(), recorded.shape()) {
            let (given, recorded) = (given.type_name(), recorded.type_name());
            return Some(Difference::Type { output, given, recorded });
        }
        let shape = given.shape();
        let pairs = given.scalars().zip(recorded.scalars()).enumerate();
        let allows = |given: Scalar, recorded: Scalar| match (given, recorded) {
            (Scalar::Int(a), Scalar::Int(b)) => a.abs_diff(b) as f64 <= slack,
            _ => Self { atol: self.atol + slack, ..self }.allows(given, recorded),
        };
        let mut differing = pairs.filter(|&(_, (given, recorded))| !allows(given, recorded));
        let (position, (given, recorded)) = differing.next()?;
        let strides = shape.strides();
        let index = shape.iter().zip(&*strides).map(|(size, stride)| position / stride % size);
        let count = 1 + differing.count();
        Some(Difference::Elements { output, count, index: index.collect(), given, recorded })
    }

    fn allows(self, given: Scalar, recorded: Scalar) -> bool {
        match (given, recorded) {
            (Scalar::Float(a), Scalar::Float(b)) if a.is_finite() && b.is_finite() => {
                (a - b).abs() <= self.atol + self.rtol * b.abs()
            }
            (Scalar::Float(a), Scalar::Float(b)) if a.is_nan() => b.is_nan(),
            _ => given == recorded,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count { given, recorded } => {
                write!(f, "there are {given} outputs, but {recorded} were recorded")
            }
            Self::Type { output, given, recorded } => {
                write!(f, "output {output} is {given}, but {recorded} was recorded")
            }
            Self::Elements { output, count, index, given, recorded } => {
                let [given, recorded] = [*given, *recorded].map(shortest);
                write!(
                    f,
                    "output {output} differs in {count} of its elements; \
                     at {index:?} it is {given}, but {recorded} was recorded"
                )
            }
        }
    }
}

/// A float32 without the digits that widening it has added.
pub(crate) fn shortest(scalar: Scalar) -> String {
    match scalar {
        Scalar::Float(x) if f64::from(x as f32) == x => format!("{:?}", x as f32),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(given: f64, recorded: f64) -> bool {
        let [given, recorded] = [given, recorded].map(|x| [Array::new(&[], &[x]).unwrap()]);
        Tolerance { rtol: 0.1, atol: 1.0 }.compare_all(&given, &recorded).is_empty()
    }

    #[test]
    fn the_tolerance_grows_with_the_recorded_value() {
        assert!(matches(111.0, 100.0));
        assert!(!matches(111.5, 100.0));
        assert!(matches(100.0, 111.5));
    }

    #[test]
    fn nan_and_infinity_match_only_themselves() {
        let values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0];
        for (i, a) in values.into_iter().enumerate() {
            for (j, b) in values.into_iter().enumerate() {
                assert_eq!(matches(a, b), i == j, "{a} and {b}");
            }
        }
    }

    #[test]
    fn a_difference_gives_the_first_place_and_the_count() {
        let array = |elements: [i64; 4]| Array::new(&[2, 2], &elements).unwrap();
        let outputs = [array([0; 4]), array([1, 2, 3, 4])];
        let found =
            Tolerance { rtol: 9.0, atol: 9.0 }.compare_all(&outputs, &[array([1, 2, 4, 5])]);
        let (given, recorded) = (Scalar::Int(3), Scalar::Int(4));
        assert_eq!(
            found,
            [Difference::Elements { output: 1, count: 2, index: vec![1, 0], given, recorded }]
        );
    }
}
