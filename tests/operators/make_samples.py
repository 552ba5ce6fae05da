"""Records what PyTorch makes of seeded random calls of each operator, one JSON object a line.

Usage: make_samples.py OUT.jsonl [SAMPLES_EACH [MOST_ELEMENTS [SEED]]]

Arguments are drawn by their name and type, and drawn again until PyTorch accepts them. The
defaults make the committed `samples.jsonl`. For a wider search, write more and larger samples
elsewhere, and name that file in ARENITE_SAMPLES when running the tests.
"""

from __future__ import annotations

import json
import math
import random
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from random import choice, choices, randint
from typing import Any

import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401
import torch
import torch.ao.quantization.fx._decomposed

FLOATS = [torch.float32] * 4 + [torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -1.5, 2.5, 1.0, -1.0, 100.0, -1e4]

PLAIN = str.split("""abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc erfinv exp expm1
floor isinf isnan lgamma log log10 log1p log2 logical_not bitwise_not neg reciprocal relu round
rsqrt sigmoid sign sin sinh sqrt tan tanh trunc round.decimals leaky_relu elu gelu logit glu
hardtanh add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Scalar mul.Tensor mul.Scalar div.Tensor
div.Scalar div.Tensor_mode div.Scalar_mode floor_divide fmod.Tensor fmod.Scalar remainder.Tensor
remainder.Scalar pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar maximum minimum atan2 hypot
copysign.Tensor eq.Tensor eq.Scalar ne.Tensor ne.Scalar lt.Tensor lt.Scalar le.Tensor le.Scalar
gt.Tensor gt.Scalar ge.Tensor ge.Scalar where.self masked_fill.Scalar clamp clamp.Tensor logical_and
logical_or logical_xor bitwise_and.Tensor bitwise_and.Scalar bitwise_or.Tensor bitwise_or.Scalar
bitwise_xor.Tensor bitwise_xor.Scalar bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar
bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar zeros ones full full_like fill.Scalar
fill.Tensor scalar_tensor arange arange.start_step clone alias_copy detach_copy lift_fresh_copy
_to_copy copy copy_ view_copy squeeze_copy.dim squeeze_copy.dims unsqueeze_copy permute_copy
transpose_copy.int t_copy expand_copy repeat flip roll diagonal_copy unfold_copy as_strided_copy
pixel_shuffle pixel_unshuffle slice_copy.Tensor select_copy.int narrow_copy slice_scatter
select_scatter split_copy.Tensor split_with_sizes_copy unbind_copy.int cat stack constant_pad_nd
reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
replication_pad3d tril sum.dim_IntList mean.dim mean prod prod.dim_int amax amin max min max.dim
min.dim argmax argmin any any.dim any.dims var.dim var.correction var_mean.correction cumsum cumprod
cummin cummax index_select embedding index.Tensor index_put index_put_ nonzero masked_select
masked_scatter repeat_interleave.Tensor bucketize.Tensor bucketize.Scalar searchsorted.Tensor
searchsorted.Scalar gather scatter.src scatter.value scatter_add scatter.reduce scatter.value_reduce
scatter_reduce.two topk sort sort.stable upsample_nearest1d.vec upsample_nearest2d.vec
upsample_nearest3d.vec _upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec
_upsample_nearest_exact3d.vec upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec
upsample_bicubic2d.vec _upsample_bilinear2d_aa _upsample_bicubic2d_aa grid_sampler_2d
grid_sampler_3d _cdist_forward _pdist_forward logcumsumexp view_copy.dtype _embedding_bag""")
QUANTIZED = str.split("""quantize_per_tensor quantize_per_tensor.tensor quantize_per_channel
quantize_per_token dequantize_per_tensor dequantize_per_tensor.tensor dequantize_per_channel
dequantize_per_token choose_qparams.tensor choose_qparams_per_token_asymmetric embedding_byte
embedding_byte.dtype embedding_4bit embedding_4bit.dtype embedding_2bit
embedding_2bit.dtype""")
LAYERS = str.split("""addmm bmm linear mm convolution _softmax _log_softmax native_layer_norm
native_group_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats
_native_batch_norm_legit_no_training _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d
adaptive_max_pool3d avg_pool2d avg_pool3d max_pool2d_with_indices max_pool3d_with_indices""")
# Our programs carry these in the output tensor, or have no use for them.
DROPPED = {"layout", "device", "pin_memory"}


def chance(probability: float) -> bool:
    return random.random() < probability


def maybe(value: Any) -> Any:
    return None if chance(0.3) else value


def tensor(shape: list[int], dtype: torch.dtype, special: bool = False) -> torch.Tensor:
    if not dtype.is_floating_point:
        limit = 2 if dtype == torch.bool else choice([4, 10, 128])
        return torch.randint(0 if dtype == torch.bool else -limit, limit, shape).to(dtype)
    values = (torch.randn(shape) * choice([8, 40])).round() / choice([10, 16])
    for at in random.sample(range(values.numel()), values.numel() // 3 if special else 0):
        values.view(-1)[at] = choice(SPECIAL)
    return values.to(dtype)


class Draw:
    """Draws the arguments of one call, around one shape and one dtype."""

    def __init__(self, name: str, most: int) -> None:
        self.name = name
        spatial = [n for n in (1, 2, 3) if f"{n}d" in name]
        spatial = [randint(1, 3)] if name == "convolution" else spatial
        self.spatial = spatial[0] if spatial else 0
        rank = self.spatial + 2 if spatial else choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5])
        self.shape = [choice([1, 2, 2, 3, 3, 4, 5, 8, randint(0, most)]) for _ in range(rank)]
        while math.prod(max(size, 1) for size in self.shape) > most:
            at = random.randrange(rank)
            self.shape[at] = (self.shape[at] + 1) // 2
        self.rank, self.axis = rank, random.randrange(max(rank, 1))
        self.size = self.shape[self.axis] if rank else 1
        smooth = any(word in name for word in ("linear", "cubic", "grid", "dist"))
        smooth |= name in LAYERS and "max" not in name
        self.dtype = choice(FLOATS[:5] if smooth else FLOATS + INTEGERS)
        self.special = chance(0.4) and not smooth and "qparams" not in name
        self.qdtype = choice([torch.int8, torch.uint8, torch.int16])
        self.by_size, self.count = chance(0.5), randint(0, rank)
        self.index_shape = [randint(1, max(size, 1)) for size in self.shape]

    def like(self, shape: list[int], mixed: bool = False) -> torch.Tensor:
        dtype = choice(FLOATS + INTEGERS) if mixed and chance(0.3) else self.dtype
        return tensor(shape, dtype, self.special)

    def broadcastable(self) -> list[int]:
        if chance(0.3):
            return self.shape
        return [1 if chance(0.3) else size for size in self.shape[randint(0, self.rank) :]]

    def resized(self, size: int) -> list[int]:
        return [size if axis == self.axis else own for axis, own in enumerate(self.shape)]

    def dim(self) -> int:
        return self.axis - choice([0, max(self.rank, 1)])

    def dims(self, count: int) -> list[int]:
        return [axis - choice([0, self.rank]) for axis in random.sample(range(self.rank), count)]

    def positions(self, shape: list[int], size: int, low: int = 0) -> torch.Tensor:
        return torch.randint(low, size + chance(0.3), shape)

    def number(self) -> Any:
        return choice([0, 1, 2, 3, -1, -2, 7, 0.5, -0.5, 2.0, 0.1, -2.7, True])

    def indices(self) -> list[torch.Tensor | None]:
        picks, axis = [randint(1, 3) for _ in range(randint(0, 2))], 0
        entries: list[torch.Tensor | None] = []
        while axis < self.rank and (not entries or chance(0.8)):
            span, size = 1, self.shape[axis]
            if chance(0.3):
                entries.append(None)
            elif chance(0.25):
                span = randint(1, self.rank - axis)
                entries.append(tensor(self.shape[axis : axis + span], torch.bool))
            else:
                shape = [1 if chance(0.3) else n for n in picks[randint(0, 1) :]]
                entries.append(self.positions(shape, size, -size))
            axis += span
        return entries

    def argument(self, parameter: Any, given: dict[str, Any]) -> Any:
        rules = {**self.general(given), **self.particular(given)}
        kind = str(parameter.real_type)
        if parameter.name in rules and kind != "number":
            return rules[parameter.name]()
        by_type: dict[str, Callable[[], Any]] = {
            "Tensor": lambda: self.like(self.broadcastable(), mixed=True),
            "Optional[Tensor]": lambda: maybe(self.like(self.broadcastable(), mixed=True)),
            "number": self.number,
            "Optional[number]": lambda: maybe(self.number()),
            "bool": lambda: chance(0.5),
            "Optional[bool]": lambda: True,
            "int": lambda: randint(-3, 4),
            "Optional[int]": lambda: maybe(randint(-6, 6)),
        }
        return by_type[kind]()

    def general(self, given: dict[str, Any]) -> dict[str, Callable[[], Any]]:
        """Rules by the name of a parameter."""
        shape, spatial = self.shape, range(self.spatial)
        binary = self.name in PLAIN[PLAIN.index("add.Tensor") : PLAIN.index("zeros")]
        return {
            "self": lambda: self.like(self.broadcastable() if binary and chance(0.3) else shape),
            **dict.fromkeys(["input", "x1"], lambda: self.like(shape)),
            **dict.fromkeys(["dim", "dim0", "dimension", "axis"], self.dim),
            **dict.fromkeys(
                ["mask", "condition"], lambda: tensor(self.broadcastable(), torch.bool)
            ),
            **dict.fromkeys(["memory_format", "sorter", "side"], lambda: None),
            **dict.fromkeys(["scales_h", "scales_w"], lambda: choice([None, None, 0.7, 1.5])),
            **dict.fromkeys(["interpolation_mode", "padding_mode"], lambda: randint(0, 2)),
            **dict.fromkeys(["non_blocking", "sparse", "sparse_grad", "implicit"], lambda: False),
            "dtype": lambda: choice([None, None, torch.float64, torch.float32, torch.int64]),
            "dims": lambda: self.dims(self.count),
            "shifts": lambda: [randint(-7, 7) for _ in range(max(self.count, 1))],
            "size": lambda: shape,
            "repeats": lambda: [randint(0, 3) or 1 for _ in range(self.rank + randint(0, 1))],
            "pad": lambda: [randint(-1, 2) for _ in range(2 * self.count)],
            "padding": lambda: [randint(-1, 2) for _ in range(2 * self.spatial)],
            "split_sizes": lambda: [self.size // 3, 0, self.size - self.size // 3],
            "tensors": lambda: [self.like(self.resized(randint(0, 3)), True) for _ in range(3)],
            "indices": self.indices,
            "values": lambda: self.like(
                list(torch.ops.aten.index(given["self"], given["indices"]).shape)[randint(0, 2) :]
            ),
            "source": lambda: self.like([math.prod(shape)]),
            "boundaries": lambda: tensor([randint(0, 6)], self.dtype).sort().values,
            "sorted_sequence": lambda: tensor([*shape[:-1], 4], self.dtype).sort().values,
            "approximate": lambda: choice(["none", "tanh"]),
            "rounding_mode": lambda: choice([None, "floor", "trunc"]),
            "reduce": lambda: choice(["add", "multiply", "sum", "prod", "mean", "amax", "amin"]),
            "eps": lambda: maybe(choice([1e-6, 0.2])),
            "p": lambda: choice([0.0, 1.0, 2.0, 2.0, 3.0, 0.5, math.inf]),
            "x2": lambda: self.like([*self.broadcastable()[:-2], randint(0, 4), shape[-1]]),
            "output_size": lambda: [randint(1, 7) for _ in spatial] if self.by_size else None,
            "scale_factors": lambda: (
                None if self.by_size else [choice([0.6, 1.1, 1.7, 2.0, 2.1]) for _ in spatial]
            ),
            "grid": lambda: self.like([shape[0], *[2] * self.spatial, self.spatial]) / 2,
        }

    def particular(self, given: dict[str, Any]) -> dict[str, Callable[[], Any]]:
        """Rules for the operators that give a name another meaning."""
        shape, base = self.shape, self.name.split(".")[0]
        if self.name in QUANTIZED:
            return self.quantized()
        if self.name in LAYERS:
            return self.layer()
        if base in ("gather", "scatter", "scatter_add", "scatter_reduce"):
            index = self.positions(self.index_shape, self.size)
            return {"index": lambda: index, "src": lambda: self.like(shape)}
        if self.name in PLAIN[PLAIN.index("sum.dim_IntList") : PLAIN.index("cumsum")]:
            lists = ("sum", "mean", "amax", "amin", "var", "var_mean")
            if base in lists or self.name == "any.dims":
                return {"dim": lambda: maybe(self.dims(self.count))}
            return {"dim": lambda: maybe(self.dim())}
        rules: dict[str, dict[str, Callable[[], Any]]] = {
            "_to_copy": {"dtype": lambda: choice(FLOATS + INTEGERS)},
            "_pdist_forward": {"self": lambda: self.like([shape[0], shape[1] + 1])},
            "fill": {"value": lambda: self.like([])},
            "view_copy": {
                "size": lambda: [*random.sample(shape, self.count), -1],
                "dtype": lambda: choice(INTEGERS[1:]),
            },
            "_embedding_bag": {
                "weight": lambda: tensor([4, self.size + 1], choice(FLOATS[:5])),
                "indices": lambda: torch.randint(0, 4, [6]),
                "offsets": lambda: torch.tensor([0, *sorted(choices(range(7), k=2)), 6]),
                "mode": lambda: randint(0, 2),
                "per_sample_weights": lambda: None if given["mode"] else tensor([6], torch.float32),
                "padding_idx": lambda: randint(-1, 3),
            },
            "squeeze_copy": {"dim": lambda: choice([self.dim(), self.dims(self.count)])},
            "permute_copy": {"dims": lambda: self.dims(self.rank)},
            "expand_copy": {
                "size": lambda: [2, *[3 if n == 1 else choice([n, -1]) for n in shape]]
            },
            "unfold_copy": {"size": lambda: randint(0, 3)},
            "as_strided_copy": {
                "size": lambda: self.index_shape,
                "stride": lambda: [randint(0, 4) for _ in shape],
            },
            "slice_scatter": {"src": lambda: self.like(self.resized(randint(0, 3)))},
            "select_scatter": {
                "src": lambda: self.like(shape[: self.axis] + shape[self.axis + 1 :])
            },
            "stack": {"tensors": lambda: [self.like(shape, True) for _ in range(randint(1, 3))]},
            "index_select": {"index": lambda: self.positions([randint(0, 4)], self.size)},
            "embedding": {
                "weight": lambda: self.like(shape[:2]),
                "indices": lambda: self.positions(self.index_shape[1:], shape[0]),
            },
            "repeat_interleave": {
                "repeats": lambda: torch.randint(0, 4, [self.size]),
                "output_size": lambda: None,
            },
            # Ties may come in any order, unless the sort is stable.
            "topk": {
                "self": lambda: torch.randperm(math.prod(shape)).view(shape).to(choice(FLOATS[:5])),
                "sorted": lambda: True,
            },
        }
        return rules.get(base, {})

    def layer(self) -> dict[str, Callable[[], Any]]:
        shape, columns, groups = self.shape, randint(1, 4), choice([1, 1, 2, 3])

        def each_axis(low: int, high: int) -> Callable[[], list[int]]:
            return lambda: [randint(low, high) for _ in range(self.spatial)]

        rules: dict[str, Callable[[], Any]] = {
            **dict.fromkeys(["kernel_size", "output_size", "stride"], each_axis(1, 3)),
            **dict.fromkeys(["padding", "output_padding"], each_axis(0, 1)),
            **dict.fromkeys(["weight", "bias"], lambda: maybe(self.like(shape[1:2]))),
            "dilation": each_axis(1, 2),
            "divisor_override": lambda: choice([None, None, 3]),
            "half_to_float": lambda: False,
            "mat2": lambda: self.like([*shape[:-2], shape[-1], columns]),
            "running_mean": lambda: self.like([shape[1]]),
            "running_var": lambda: self.like([shape[1]]).abs(),
            "training": lambda: "no_stats" in self.name,
            "momentum": lambda: 0.1,
            "eps": lambda: choice([0.05, 0.2]),
        }
        own: dict[str, dict[str, Callable[[], Any]]] = {
            "addmm": {
                "self": lambda: self.like([choice([1, shape[0]]), columns][randint(0, 2) :]),
                "mat1": lambda: self.like(shape),
            },
            "linear": {
                "weight": lambda: self.like([columns, shape[-1]]),
                "bias": lambda: maybe(self.like([columns])),
            },
            "convolution": {
                "weight": lambda: self.like(
                    (
                        [shape[1], columns]
                        if self.by_size
                        else [groups * columns, shape[1] // groups]
                    )
                    + each_axis(1, 3)()
                ),
                "bias": lambda: maybe(self.like([groups * columns])),
                "transposed": lambda: self.by_size,
                "groups": lambda: groups,
            },
            "native_layer_norm": {
                "normalized_shape": lambda: shape[self.axis :],
                **dict.fromkeys(["weight", "bias"], lambda: maybe(self.like(shape[self.axis :]))),
            },
            "native_group_norm": {
                "N": lambda: shape[0],
                "C": lambda: shape[1],
                "HxW": lambda: math.prod(shape[2:]),
                "group": lambda: groups,
            },
        }
        return rules | own.get(self.name, {})

    def quantized(self) -> dict[str, Callable[[], Any]]:
        name, shape, limits = self.name, self.shape, torch.iinfo(self.qdtype)
        each = [self.size] if "channel" in name else [*shape[:-1], 1] if "token" in name else []
        scale = (torch.randint(1, 9, each).double() / choice([8, 50])).to(choice(FLOATS[:5]))
        zero_point, as_number = torch.randint(0, 9, each), "." not in name
        bits, groups = 4 if "4bit" in name else 2 if "2bit" in name else 8, choice([[3], [3, 2]])
        return {
            "input": lambda: tensor(shape, self.qdtype if "dequant" in name else torch.float32),
            "scale": lambda: scale.item() if as_number else scale,
            "zero_point": lambda: zero_point.item() if as_number else zero_point,
            "scales": lambda: scale,
            "zero_points": lambda: zero_point,
            "quant_min": lambda: limits.min + chance(0.5),
            "quant_max": lambda: limits.max,
            "eps": lambda: 1e-6,
            "dtype": lambda: torch.float32 if "embedding" in name else self.qdtype,
            "out_dtype": lambda: maybe(torch.float32),
            "output_dtype": lambda: torch.float32,
            "weight": lambda: tensor([3, 4], torch.int8 if bits == 8 else torch.uint8),
            "weight_scales": lambda: tensor(groups, torch.float32),
            "weight_zero_points": lambda: maybe(tensor(groups, torch.float32).round()),
            "weight_quant_min": lambda: -(2 ** (bits - 1)),
            "weight_quant_max": lambda: 2 ** (bits - 1) - 1,
            "indices": lambda: self.positions([2], 3),
        }


def encode(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        data = value.flatten().tolist()
        if value.dtype in (torch.float32, torch.float16, torch.bfloat16):
            data = [float(str(x)) for x in value.flatten().float().numpy()]
        return {str(value.dtype).removeprefix("torch."): [list(value.shape), encode(data)]}
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    # The dtype of the result says it.
    return 0 if isinstance(value, torch.dtype) else value


def is_undefined(name: str, given: dict[str, Any]) -> bool:
    """Whether PyTorch's result depends on the machine, or on a slip in its kernel."""
    first = next(iter(given.values()))
    if not isinstance(first, torch.Tensor):
        return False
    source = given.get("src", first)
    target = given.get("dtype") or (first.dtype if name in ("copy", "copy_") else source.dtype)
    if not source.isfinite().all() and (
        name in ("gelu", "var_mean.correction") or target in INTEGERS
    ):
        return True
    return (
        (name == "logit" and first.element_size() == 2)
        or (name == "sort" and first.unique().numel() < first.numel())
        or (name == "pixel_unshuffle" and first.numel() == 0)
        or (name == "grid_sampler_3d" and given["interpolation_mode"] == 2)
        or (name.endswith("_aa") and (given["output_size"] or [1])[-1] == 1)
        or (name == "view_copy.dtype" and not first.isfinite().all())
        or ("token" in name and first.dim() == 0)
    )


def sample(name: str, most: int) -> dict[str, Any] | None:
    """One call, if PyTorch accepts it or refuses it for a reason that we must see too."""
    base, _, overload = name.partition(".")
    space = "quantized_decomposed" if name in QUANTIZED else "aten"
    operator = getattr(getattr(getattr(torch.ops, space), base), overload or "default")
    draw, parameters = Draw(name, most), operator._schema.arguments
    given: dict[str, Any] = {}
    try:
        for parameter in parameters:
            if parameter.name not in DROPPED:
                given[parameter.name] = draw.argument(parameter, given)
    except (IndexError, RuntimeError, ValueError):
        return None
    if is_undefined(name, given):
        return None
    record = {"op": f"{space}::{base}", "args": {key: encode(v) for key, v in given.items()}}
    try:
        positional = [given.pop(p.name) for p in parameters if not p.kwarg_only]
        result = operator(*positional, **given)
    except Exception as error:  # noqa: BLE001 (PyTorch refuses samples in many ways)
        must_see = ("ZeroDivisionError", "is out of bounds for dim", "index out of range in self")
        return record if any(text in str(error) for text in must_see) else None
    results = list(result) if isinstance(result, (list, tuple)) else [result]
    if name == "_embedding_bag":
        results[1:] = map(torch.zeros_like, results[1:])
    # PyTorch lets a transposed convolution's padding crop all of its image. We refuse that.
    if name == "convolution" and 0 in results[0].shape[2:]:
        return None
    if sum(result.numel() for result in results) > 4 * most:
        return None
    return {**record, "results": encode(results)}


def main(out: str, each: str = "4", most: str = "12", seed: str = "0") -> None:
    warnings.simplefilter("ignore")
    with Path(out).open("w") as file:
        for name in PLAIN + QUANTIZED + LAYERS:
            random.seed(f"{name} {seed}")
            torch.manual_seed(random.getrandbits(32))
            found = 0
            for _ in range(400 * int(each)):
                if found < int(each) and (record := sample(name, int(most))):
                    print(json.dumps(record, separators=(",", ":")), file=file)
                    found += "results" in record
            if not found:
                sys.exit(f"PyTorch accepted no call of {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
