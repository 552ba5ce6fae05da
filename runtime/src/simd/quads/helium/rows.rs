//! Loops over rows of bytes: for pools, and to move the rows of bands.

/// A loop over `$len` lanes of the tensors at `r0` and `r1`.
macro_rules! each_vector {
    ($bits:literal, $to:expr, $from:expr, $len:expr, $($body:literal),*) => {
        vectors!(
            concat!("wlstp.", $bits, " lr, lr, 3f"),
            "2:",
            $($body,)*
            "letp lr, 2b",
            "3:",
            inout("lr") $len => _,
            inout("r0") $to => _,
            inout("r1") $from => _,
        )
    };
}

#[inline(never)]
pub(crate) fn add_up(sums: &mut [i32], bytes: &[i8]) {
    // SAFETY: both have so many elements.
    unsafe {
        each_vector!(
            32,
            sums.as_mut_ptr(),
            bytes.as_ptr(),
            sums.len().min(bytes.len()),
            "vldrw.u32 q0, [r0]",
            "vldrb.s32 q1, [r1], #4",
            "vadd.i32 q0, q0, q1",
            "vstrw.32 q0, [r0], #16"
        )
    }
}

#[inline(never)]
pub(crate) fn keep_greater(best: &mut [i8], bytes: &[i8]) {
    // SAFETY: both have so many bytes.
    unsafe {
        each_vector!(
            8,
            best.as_mut_ptr(),
            bytes.as_ptr(),
            best.len().min(bytes.len()),
            "vldrb.u8 q0, [r0]",
            "vldrb.u8 q1, [r1], #16",
            "vmax.s8 q0, q0, q1",
            "vstrb.8 q0, [r0], #16"
        )
    }
}

#[inline(never)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    // SAFETY: both have so many bytes.
    unsafe {
        each_vector!(
            8,
            to.as_mut_ptr(),
            from.as_ptr(),
            to.len().min(from.len()),
            "vldrb.u8 q0, [r1], #16",
            "vstrb.8 q0, [r0], #16"
        )
    }
}

#[inline(never)]
pub(crate) fn shift(bytes: &mut [u8], by: usize) {
    let (len, start) = (bytes[by..].len(), bytes.as_mut_ptr());
    // SAFETY: both ranges are within `bytes`, and each vector is read before anything later is written.
    unsafe {
        each_vector!(
            8,
            start,
            start.wrapping_add(by),
            len,
            "vldrb.u8 q0, [r1], #16",
            "vstrb.8 q0, [r0], #16"
        )
    }
}
