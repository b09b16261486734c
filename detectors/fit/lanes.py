"""The networks' inner loop, in LLVM's portable vectors.

numba would keep its sums in memory. Here they stay in registers, which is three times as fast.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 32  # 16-bit weights in one line of the cache
ROWS_A_STEP = 4  # each has a sum of its own, so that none waits for another

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


def _add_rows(
    _: Any, weights: Any, start: Any, rows: Any, factors: Any, count: Any, sums: Any
) -> tuple:
    """Set `sums` (LANES,) to the total of `factors[i] * weights[start + LANES * rows[i]:]`.

    `weights` are flat int16, `rows` int32, and the others float32. `count` is a multiple of
    ROWS_A_STEP.
    """
    signature = types.void(weights, types.intp, rows, factors, types.intp, sums)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
        weights, start, rows, factors, count, sums = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        index, fast = count.type, ("contract",)
        totals = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(ROWS_A_STEP)]
        weights = builder.gep(weights, [start])
        with cgutils.for_range_slice(builder, index(0), count, index(ROWS_A_STEP)) as (first, _):
            for step, total in enumerate(totals):
                i = builder.add(first, index(step))
                row = builder.zext(builder.load(builder.gep(rows, [i])), index)
                place = builder.gep(weights, [builder.mul(row, index(LANES))])
                shorts = builder.load(builder.bitcast(place, _SHORTS.as_pointer()), align=2)
                factor = _in_every_lane(builder, builder.load(builder.gep(factors, [i])))
                product = builder.fmul(builder.sitofp(shorts, _FLOATS), factor, flags=fast)
                builder.store(builder.fadd(builder.load(total), product, flags=fast), total)
        result = builder.load(totals[0])
        for total in totals[1:]:
            result = builder.fadd(result, builder.load(total))
        builder.store(result, builder.bitcast(sums, _FLOATS.as_pointer()), align=4)

    return signature, generate


add_rows: Any = intrinsic(_add_rows)


def _in_every_lane(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
