//! Which calls convert between floats and integers, and which commute with that.

use arenite_runtime::DType;

use crate::graph::{Arg, Builder, Graph, Node, Quantized, TensorType, ValueId, integers_of};
use crate::passes::matching::{MOST_BYTES, call, is_f32};

/// The calls that only copy elements of their float operands, by what they do to their number.
const REARRANGING: &str = "view_copy permute_copy flip roll cat pixel_shuffle pixel_unshuffle \
    slice_scatter select_scatter index_put expand_copy repeat constant_pad_nd upsample_nearest1d \
    upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d \
    _upsample_nearest_exact3d reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d \
    replication_pad2d replication_pad3d unfold_copy";
const PICKING: &str = "slice_copy select_copy narrow_copy diagonal_copy as_strided_copy index index_select gather embedding";

/// A call that moves data, and so commutes with any function of an element.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Move {
    Rearranges,
    /// Its result may be far smaller than its input.
    Picks,
}

impl Move {
    pub(super) fn of(node: &Node) -> Option<Self> {
        let (name, args) = call(node)?;
        let name = name.strip_prefix("aten::")?;
        let is_in = |names: &str| names.split_whitespace().any(|known| known == name);
        match (name, args) {
            ("index_put", [.., accumulate]) if accumulate.int() != Some(0) => None,
            ("constant_pad_nd", [.., fill]) if fill.scalar().is_none() => None,
            _ if is_in(REARRANGING) => Some(Self::Rearranges),
            _ => is_in(PICKING).then_some(Self::Picks),
        }
    }
}

/// Whether a graph has any quantized tensor, or any call that quantizes or dequantizes.
pub(crate) fn is_quantized(graph: &Graph) -> bool {
    if graph.keeps_storage {
        return graph
            .values
            .ids()
            .any(|it| graph.values.tensor(it).is_some_and(|ty| ty.quantized.is_some()));
    }
    let mut found = false;
    graph.for_each_node(&mut |node| {
        found |=
            call(node).is_some_and(|(name, _)| name.contains("quantize") || name.contains("int8_"));
    });
    found
}

/// The integers that a float tensor is to become.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wanted {
    pub(super) dtype: DType,
    pub(super) quantized: Quantized,
    /// Narrower than the type's range, after a clamp.
    pub(super) bounds: [i32; 2],
}

impl Wanted {
    pub(super) fn new(dtype: DType, quantized: Quantized) -> Self {
        Self { dtype, quantized, bounds: quantized.range }
    }

    /// `u8` is `i8` with its zero point moved by 128.
    pub(super) fn signed(self) -> Self {
        if self.dtype != DType::U8 {
            return self;
        }
        let Quantized { scale, zero_point, range } = self.quantized;
        let quantized =
            Quantized { scale, zero_point: zero_point - 128, range: range.map(|it| it - 128) };
        Self { dtype: DType::I8, quantized, bounds: self.bounds.map(|it| it - 128) }
    }

    /// The same scale, for any integer of the dtype.
    pub(super) fn unbounded(self) -> Self {
        let range = integers_of(self.dtype).unwrap_or(self.bounds);
        Self::new(self.dtype, Quantized { range, ..self.quantized })
    }

    pub(super) fn level(self, value: f32) -> i32 {
        self.quantized.level(value).clamp(self.bounds[0], self.bounds[1])
    }

    /// Quantizing keeps order, so a clamp before it is a clamp to the levels of its bounds.
    pub(super) fn after_clamping(self, bounds: [f64; 2]) -> Self {
        Self { bounds: bounds.map(|bound| self.level(bound as f32)), ..self }
    }

    /// The type of such integers with the sizes of `like`.
    pub(super) fn for_type(self, like: &TensorType) -> TensorType {
        TensorType { quantized: Some(self.quantized), ..like.with_dtype(self.dtype) }
    }
}

/// A call that converts between `f32` and 8 or 16 bits, by one scale that is known.
pub(super) enum Conversion {
    Quantize(ValueId, Wanted),
    Dequantize(ValueId, Wanted),
}

impl Conversion {
    pub(super) fn of(b: &Builder, node: &Node) -> Option<Self> {
        let (name, [Arg::Value(x), scale, zero_point, min, max, ..]) = call(node)? else {
            return None;
        };
        let (output, name) = (*node.outputs.first()?, name.strip_prefix("quantized_decomposed::")?);
        let (floats, integers, conversion): (_, _, fn(_, _) -> _) = match name {
            "quantize_per_tensor" => (*x, output, Self::Quantize),
            "dequantize_per_tensor" => (output, *x, Self::Dequantize),
            _ => return None,
        };
        let number = |arg: &Arg| match arg.scalar() {
            Some(number) => Some(number.to_f64()),
            None => <[f64; 1]>::try_from(b.constant_of(arg.value()?)?.to_vec().ok()?)
                .ok()
                .map(|[it]| it),
        };
        let ty = b.ty(integers).ok()?;
        let [lowest, highest] = ty.integers()?;
        let level = |arg| Some(number(arg)? as i32).filter(|it| (lowest..=highest).contains(it));
        let quantized = Quantized {
            scale: number(scale)?,
            zero_point: level(zero_point)?,
            range: [level(min)?, level(max)?],
        };
        let is_usable = quantized.scale > 0.0
            && (quantized.scale as f32).is_normal()
            && quantized.range.is_sorted()
            && is_f32(b, floats)
            && ty.bytes() < MOST_BYTES;
        is_usable.then(|| conversion(*x, Wanted::new(ty.dtype, quantized)))
    }
}
