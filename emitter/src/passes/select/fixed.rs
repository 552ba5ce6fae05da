//! The kernels for layers without weights that round in fixed point. They come first for every target.

use arenite_runtime::DType::{I8, I16};

use super::site::Site;
use super::{Kernel, plain};
use crate::graph::layer::Kind;

pub(super) const KERNELS: &[Kernel] = &[
    plain("arenite::fixed_int8_avg_pool2d", |site| {
        is_fixed(site) && site.is(I8) && site.is_average_pool()
    }),
    plain("arenite::fixed_int16_avg_pool2d", |site| {
        is_fixed(site) && site.is(I16) && site.is_average_pool()
    }),
    plain("arenite::fixed_int8_add", |site| is_fixed(site) && site.adds_like_bytes()),
    plain("arenite::fixed_binary", |site| {
        is_fixed(site) && matches!(site.layer.kind, Kind::Binary(_))
    }),
    plain("arenite::fixed_quantize", |site| {
        is_fixed(site) && matches!(site.layer.kind, Kind::Quantize)
    }),
];

fn is_fixed(site: &Site<'_>) -> bool {
    site.layer.fixed.is_some()
}
