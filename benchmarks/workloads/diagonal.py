"""The relative shift of speech encoders with 8 heads, forward and backward."""

from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import Target, Workload, floor, peer, values

HEADS = 8


def by_index(x: jax.Array, offset: int, width: int, sign: int = 1) -> jax.Array:
    columns = jnp.arange(width) + sign * (offset - jnp.arange(x.shape[-2])[:, None])
    columns = jnp.expand_dims(jnp.where(columns < 0, x.shape[-1], columns), range(x.ndim - 2))
    return jnp.take_along_axis(x, columns, -1, mode="fill", fill_value=0)


def by_reshape(x: jax.Array) -> jax.Array:
    *batch, rows, width = x.shape
    flat = x.reshape(*batch, rows * width)[..., rows - 1 : rows * width - 1]
    return flat.reshape(*batch, rows, width - 1)[..., : width - rows + 1]


def _band(x: Any) -> Any:
    *batch, rows, width = x.shape
    return x.as_strided((*batch, rows, width - rows + 1), (*x.stride()[:2], width - 1, 1), rows - 1)


def both_ways(
    dtype: str, batch: int, rows: int, width: int, forward: Target | None, backward: Target | None
) -> list[Workload]:
    offset, out_len = rows - 1, width - rows + 1
    x, y = values(dtype, batch, HEADS, rows, width), values(dtype, batch, HEADS, rows, out_len)

    def transposed_reshape(y: jax.Array) -> jax.Array:
        return jax.linear_transpose(by_reshape, jax.ShapeDtypeStruct(x.shape, x.dtype))(y)[0]

    def torch_into_zeros(_: Any, y: Any) -> Any:
        out = y.new_zeros(x.shape)
        _band(out).copy_(y)
        return out

    def torch_padded(torch: Any, y: Any) -> Any:
        pad = torch.nn.functional.pad
        return pad(pad(y, (0, rows - 2)).flatten(2), (offset, 1)).view(x.shape)

    size = f"{dtype} B={batch} T={rows} R={width}"
    return [
        Workload(
            f"diag_gather {size}",
            [x],
            lambda x: ops.diag_gather(x, offset, out_len),
            xla=[by_reshape, lambda x: by_index(x, offset, out_len)],
            torch=[lambda _, x: _band(x).contiguous()],
            floor_bytes=2 * y.nbytes,
            target=forward,
        ),
        Workload(
            f"diag_scatter {size}",
            [y],
            lambda y: ops.diag_scatter(y, offset, width),
            xla=[transposed_reshape, lambda y: by_index(y, offset, width, sign=-1)],
            torch=[torch_into_zeros, torch_padded],
            floor_bytes=x.nbytes + y.nbytes,
            target=backward,
        ),
    ]


WORKLOADS = [
    *both_ways("bf16", 64, 376, 751, floor(1.12), floor(1.12)),  # Parakeet, 30 s
    *both_ways("f32", 64, 376, 751, floor(1.1), None),
    *both_ways("bf16", 8, 1501, 3001, floor(1.1), floor(1.1)),
    *both_ways("f16", 32768, 14, 27, peer(1.0), floor(1.25)),
    *both_ways("bf16", 8192, 14, 97, floor(1.15), floor(1.2)),  # Streaming
    *both_ways("bf16", 509, 125, 249, None, None),
]
