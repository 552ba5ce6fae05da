//! From sums to levels.

#[cfg(target_abi = "eabihf")]
use super::super::Rescale;
#[cfg(not(target_abi = "eabihf"))]
pub(crate) use super::super::plain::requantize;
use super::super::{Addition, Fractions, HEADROOM, Rounding, Tile};

/// For each group: `$load` puts the rest of its table in `q3` and `q4`, and `$steps` turns each pixel's
/// sums in `q0`, plus the table's first words, into steps.
macro_rules! requantize {
    ($tile:ident, $table:ident, $rounding:ident, [$($load:literal),*], [$($steps:expr),*]) => {{
        let (zero_point, [min, max]) = $rounding.integers;
        // SAFETY: the tile fits its sums, its outputs and the table.
        unsafe {
            vectors!(8;
                "vdup.32 q5, r1",
                "vdup.32 q6, r2",
                "2:",
                "vldrw.u32 q2, [r0], #16",
                $($load,)*
                "mov r1, {out}",
                "mov r2, {sums}",
                "dls lr, {pixels}",
                "3:",
                "vldrw.u32 q0, [r2]",
                "add r2, {sums_step}",
                "vadd.i32 q0, q0, q2",
                $($steps,)*
                "vqadd.s32 q0, q0, {zero_point}",
                "vmax.s32 q0, q0, q5",
                "vmin.s32 q0, q0, q6",
                "vstrb.32 q0, [r1]",
                "add r1, {out_step}",
                "le lr, 3b",
                "add {out}, #4",
                "add {sums}, #16",
                "subs {groups}, #1",
                "bne 2b",
                sums = inout(reg) $tile.sums.0.as_ptr() => _,
                out = inout(reg) $tile.out.0.as_mut_ptr() => _,
                groups = inout(reg) $tile.groups => _,
                pixels = in(reg) $tile.pixels,
                sums_step = in(reg) $tile.sums.1.wrapping_mul(16),
                out_step = in(reg) $tile.out.1.wrapping_mul(4),
                zero_point = in(reg) zero_point,
                inout("r0") $table.as_ptr() => _,
                inout("r1") min => _,
                inout("r2") max => _,
                out("lr") _,
            );
        }
    }};
}

/// The scales and offsets must be finite.
#[cfg(target_abi = "eabihf")]
#[inline(always)]
pub(crate) fn requantize(tile: Tile<'_>, table: &[Rescale], rounding: &Rounding) {
    tile.expect_fit(table.len());
    requantize!(
        tile,
        table,
        rounding,
        ["vldrw.u32 q3, [r0], #16", "vldrw.u32 q4, [r0], #16"],
        [
            "vcvt.f32.s32 q0, q0",
            "vmul.f32 q0, q0, q3",
            "vadd.f32 q0, q0, q4",
            "vcvtn.s32.f32 q0, q0"
        ]
    )
}

/// All of a [`Fraction`](crate::fixed::Fraction) of a vector but its shift, which rounds a tie upward.
#[rustfmt::skip]
macro_rules! fraction {
    ($value:literal, $mantissa:literal, $spare:literal) => {
        concat!(
            "vrmulh.s32 ", $spare, ", ", $value, ", ", $mantissa, "\n",
            "vadd.i32 ", $value, ", ", $value, ", ", $spare, "\n",
            "vshr.s32 ", $spare, ", ", $value, ", #31\n",
            "vadd.i32 ", $value, ", ", $value, ", ", $spare,
        )
    };
}

#[inline(always)]
pub(crate) fn requantize_fixed(tile: Tile<'_>, table: &[Fractions], rounding: &Rounding) {
    tile.expect_fit(table.len());
    // After a ReLU, it does not matter how steps below zero are rounded. One instruction then does the
    // product, with the multiplier's own mantissa.
    match rounding.lift {
        ..=0 => requantize!(
            tile,
            table,
            rounding,
            [
                "vldrw.u32 q3, [r0], #16",
                "vshr.u32 q3, q3, #1",
                "vldrb.u32 q4, [r0], #4",
                "vmvn q4, q4"
            ],
            ["vqrdmulh.s32 q0, q0, q3", "vrshl.s32 q0, q0, q4"]
        ),
        _ => requantize!(
            tile,
            table,
            rounding,
            ["vldrw.u32 q3, [r0], #16", "vldrb.u32 q4, [r0], #4", "vmvn q4, q4"],
            [fraction!("q0", "q3", "q1"), "vrshl.s32 q0, q0, q4"]
        ),
    }
}

#[inline(never)]
pub(crate) fn add(values: &mut [i8], others: &[i8], addition: &Addition, rounding: &Rounding) {
    let (Addition { zero_points, fractions }, (zero_point, [min, max])) =
        (addition, rounding.integers);
    let words = [fractions[0].mantissa, fractions[1].mantissa, fractions[2].mantissa, min, max];
    let shifts = fractions.map(|it| !i32::from(it.shift));
    // SAFETY: it reads `words`, and as many bytes of both as the shorter has.
    unsafe {
        vectors!(8;
            "ldm r2!, {{r3, r4}}",
            "vdup.32 q3, r3",
            "vdup.32 q4, r4",
            "ldm r2, {{r2, r3, r4}}",
            "vdup.32 q5, r2",
            "vdup.32 q6, r3",
            "vdup.32 q7, r4",
            "wlstp.32 lr, lr, 3f",
            "2:",
            "vldrb.s32 q0, [r0]",
            "vsub.i32 q0, q0, r5",
            "vshl.i32 q0, q0, #{headroom}",
            fraction!("q0", "q3", "q2"),
            "vrshl.s32 q0, r9",
            "vldrb.s32 q1, [r1], #4",
            "vsub.i32 q1, q1, r8",
            "vshl.i32 q1, q1, #{headroom}",
            fraction!("q1", "q4", "q2"),
            "vrshl.s32 q1, r10",
            "vadd.i32 q0, q0, q1",
            fraction!("q0", "q5", "q2"),
            "vrshl.s32 q0, r11",
            "vqadd.s32 q0, q0, r12",
            "vmax.s32 q0, q0, q6",
            "vmin.s32 q0, q0, q7",
            "vstrb.32 q0, [r0], #4",
            "letp lr, 2b",
            "3:",
            headroom = const HEADROOM,
            inout("lr") values.len().min(others.len()) => _,
            inout("r0") values.as_mut_ptr() => _,
            inout("r1") others.as_ptr() => _,
            inout("r2") words.as_ptr() => _,
            in("r5") zero_points[0],
            in("r8") zero_points[1],
            in("r9") shifts[0],
            in("r10") shifts[1],
            in("r11") shifts[2],
            in("r12") zero_point,
            out("r3") _, out("r4") _,
        );
    }
}
