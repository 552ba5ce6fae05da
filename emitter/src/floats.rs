//! What a quantized model still computes in floats.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The most layers that a message names.
const MOST_LISTED: usize = 8;

/// A layer of a quantized model that runs in floats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FloatLayer {
    /// PyTorch's name for its node.
    pub node: String,
    /// Why.
    pub reason: FloatReason,
    /// The RAM that its float inputs and result take together. As `i8` they would take a quarter.
    pub bytes: u64,
}

/// Why a layer runs in floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum FloatReason {
    FloatInput,
    FloatWeights,
    ReadAsFloats,
    NoKernel,
    Target,
}

impl fmt::Display for FloatReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FloatInput => "the model does not quantize its input",
            Self::FloatWeights => "its weights are not constants of 8 bits",
            Self::ReadAsFloats => "the model reads its result without quantizing it",
            Self::NoKernel => "arenite has no integer kernel for it",
            Self::Target => "only the targets host and mcu have integer kernels",
        })
    }
}

impl fmt::Display for FloatLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} holds {} bytes of floats: {}", self.node, self.bytes, self.reason)
    }
}

impl FloatLayer {
    /// A sentence on them all, then a line for each of the largest.
    pub fn summary(layers: &[Self]) -> String {
        let mut largest: Vec<_> = layers.iter().collect();
        largest.sort_by_key(|layer| std::cmp::Reverse(layer.bytes));
        let head = match layers.len() {
            1 => "1 layer of the quantized model runs in floats".to_owned(),
            count => format!("{count} layers of the quantized model run in floats"),
        };
        if let Some(layer) = largest.first().filter(|layer| layer.reason == FloatReason::Target) {
            return format!("{head}, with up to {} bytes of them: {}", layer.bytes, layer.reason);
        }
        let lines = largest.iter().take(MOST_LISTED).map(|layer| format!("\n  {layer}"));
        let rest = (layers.len() > MOST_LISTED)
            .then(|| "\n  `arenite inspect --json` lists the rest".to_owned());
        [head].into_iter().chain(lines).chain(rest).collect()
    }
}
