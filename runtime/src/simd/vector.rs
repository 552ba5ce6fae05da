//! What every instruction set provides.

use core::ops::{Add, Div, Mul, Range, Sub};

use super::Field;

/// The most lanes that a vector has at any level.
pub(crate) const MAX_LANES: usize = 16;

/// An index into a slice for each lane. Entries past the last lane are ignored.
pub(crate) type Indices = [u32; MAX_LANES];

/// An instruction set. A value of this type proves that the CPU has it.
pub(crate) trait Simd: Copy {
    /// `LANES` floats.
    type F32: Vector;
    /// What hides the latency of a long chain of instructions: two vectors at once, or else itself.
    type Wide: Simd;
    /// A power of two, at most [`MAX_LANES`].
    const LANES: usize;
    /// How many vectors the register file holds.
    const REGISTERS: usize;

    fn wide(self) -> Self::Wide;

    /// `value` in every lane.
    fn splat(self, value: f32) -> Self::F32;

    /// The first `LANES` values. Panics if there are fewer.
    fn load(self, values: &[f32]) -> Self::F32;

    /// Overwrites the first `LANES` values. Panics if there are fewer.
    fn store(self, vector: Self::F32, values: &mut [f32]);

    /// A field of each of the first `LANES` words. Panics if there are fewer.
    #[inline(always)]
    fn unpack(self, words: &[u32], field: Field) -> Self::F32 {
        let mut lanes = [0.0; MAX_LANES];
        for (lane, &word) in lanes.iter_mut().zip(&words[..Self::LANES]) {
            *lane = field.of(word);
        }
        self.load(&lanes)
    }

    /// The vector at `start`, if all of it is within `values`. It takes one comparison.
    #[inline(always)]
    fn load_within(self, values: &[f32], start: usize) -> Option<Self::F32> {
        if start >= values.len().saturating_sub(Self::LANES - 1) {
            return None;
        }
        // SAFETY: `start + LANES` is at most the length.
        Some(self.load(unsafe { values.get_unchecked(start..start + Self::LANES) }))
    }

    /// Overwrites the vector at `start`, if all of it is within `values`.
    #[inline(always)]
    fn store_within(self, vector: Self::F32, values: &mut [f32], start: usize) {
        if start < values.len().saturating_sub(Self::LANES - 1) {
            // SAFETY: `start + LANES` is at most the length.
            self.store(vector, unsafe { values.get_unchecked_mut(start..start + Self::LANES) });
        }
    }

    /// As many of the first values as there are, then zeros.
    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> Self::F32 {
        if values.len() >= Self::LANES {
            return self.load(values);
        }
        let mut lanes = [0.0; MAX_LANES];
        for (lane, slot) in lanes[..Self::LANES].iter_mut().enumerate() {
            *slot = values.get(lane).copied().unwrap_or(0.0);
        }
        self.load(&lanes)
    }

    /// As many of the first values as there are, then `fill`.
    #[inline(always)]
    fn load_or(self, values: &[f32], fill: f32) -> Self::F32 {
        if values.len() >= Self::LANES {
            return self.load(values);
        }
        let present = self.in_range(&core::array::from_fn(|lane| lane as u32), values.len());
        self.load_partial(values).select(present, self.splat(fill))
    }

    /// Overwrites as many of the first `LANES` values as there are.
    #[inline(always)]
    fn store_partial(self, vector: Self::F32, values: &mut [f32]) {
        if values.len() >= Self::LANES {
            return self.store(vector, values);
        }
        let lanes = self.to_array(vector);
        for (lane, &value) in lanes[..Self::LANES].iter().enumerate() {
            if let Some(slot) = values.get_mut(lane) {
                *slot = value;
            }
        }
    }

    /// The lanes whose index is below `len` and below 2³¹.
    fn in_range(self, indices: &Indices, len: usize) -> <Self::F32 as Vector>::Mask;

    /// The value at each lane's index, or zero where that is not [in range](Self::in_range).
    #[inline(always)]
    fn gather(self, values: &[f32], indices: &Indices) -> Self::F32 {
        let values = &values[..index_limit(values.len()) as usize];
        let mut lanes = [0.0; MAX_LANES];
        for (slot, &index) in lanes[..Self::LANES].iter_mut().zip(indices) {
            *slot = values.get(index as usize).copied().unwrap_or(0.0);
        }
        self.load(&lanes)
    }

    /// Hints that the cache line at `address`, which may be anywhere, will be read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    /// The same vector, made here and not later. With few registers, the compiler's own order would spill.
    #[inline(always)]
    fn pinned(self, vector: Self::F32) -> Self::F32 {
        vector
    }

    /// Runs `body`, which must be `#[inline(always)]`, in a function of its own. The compiler allots registers
    /// far better in a small one.
    #[inline(always)]
    fn apart(self, body: impl FnOnce()) {
        body();
    }

    /// Zero in every lane.
    #[inline(always)]
    fn zero(self) -> Self::F32 {
        self.splat(0.0)
    }

    /// Calls `visit` with each run of `LANES` indices below `len`, and then with any that are left.
    /// In the first case the length is a constant, which makes partial loads and stores whole ones.
    #[inline(always)]
    fn for_each_vector(self, len: usize, mut visit: impl FnMut(Range<usize>)) {
        let whole = len / Self::LANES;
        for i in 0..whole {
            visit(i * Self::LANES..i * Self::LANES + Self::LANES);
        }
        if whole * Self::LANES < len {
            visit(whole * Self::LANES..len);
        }
    }

    /// The lanes, then zeros.
    #[inline(always)]
    fn to_array(self, vector: Self::F32) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(vector, &mut lanes);
        lanes
    }

    /// Transposes the square that the first `LANES` vectors form.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::F32; MAX_LANES]) {
        // Each round rotates the bits of (row, lane) by one place.
        let half = Self::LANES / 2;
        for _ in 0..Self::LANES.ilog2() {
            let before = *rows;
            for i in 0..half {
                [rows[2 * i], rows[2 * i + 1]] = before[i].interleave(before[i + half]);
            }
        }
    }
}

/// The first index that is out of range. Gather instructions take signed indices.
#[inline(always)]
pub(super) fn index_limit(len: usize) -> u32 {
    len.min(1 << 31) as u32
}

/// Floats that are operated on lane by lane.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// A truth value for each lane.
    type Mask: Copy;

    /// `self * factor + addend`, rounded once where the level has such an instruction.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The greater of the two. A NaN in `self` stays; `floor` should have none.
    fn at_least(self, floor: Self) -> Self;
    /// The lesser of the two. A NaN in `self` stays; `ceiling` should have none.
    fn at_most(self, ceiling: Self) -> Self;
    fn abs(self) -> Self;
    /// The magnitude of `self` with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// `self` times two to the power of `exponent`, a whole number from -252 to 254.
    fn scale(self, exponent: Self) -> Self;
    /// False where either is NaN.
    fn less_than(self, other: Self) -> Self::Mask;
    fn is_nan(self) -> Self::Mask;
    /// `self` where the mask is set, and `other` elsewhere.
    fn select(self, mask: Self::Mask, other: Self) -> Self;
    /// Lanes taken from `self` and `other` in turn.
    fn interleave(self, other: Self) -> [Self; 2];
    /// The sum of the lanes.
    fn sum(self) -> f32;
    /// The greatest lane. If one is NaN, it is any of them.
    fn greatest(self) -> f32;
}
