"""Patterns around MatMul and Gemm."""

from bench.random_models import operators as ops
from bench.random_models.algebra import activation, affine
from bench.random_models.builder import FLOATS, Builder, Tensor
from bench.random_models.pattern import pattern


def width(b: Builder) -> int:
    return b.choose([1, 2, 3, 4, 4, 8, 8, 16])


def project(b: Builder, x: Tensor, size: int) -> Tensor:
    inner = x.size(-1)
    if b.chance(0.15):
        return ops.matmul(b, x, ops.transpose(b, b.weight(x.dtype, [size, inner], inner), [1, 0]))
    return ops.matmul(b, x, b.weight(x.dtype, [inner, size], inner))


def gemm(b: Builder, x: Tensor, size: int) -> Tensor:
    rows, inner = x.shape[0], x.size(1)
    flip_a, flip_b = b.chance(0.15), b.chance(0.5)
    operands = [b.weight(x.dtype, [size, inner] if flip_b else [inner, size], inner)]
    if b.opset < 11 or b.chance(0.8):
        shapes = [[size]] * 6 + [[1, size], [1], []]
        if isinstance(rows, int):
            shapes += [[rows, 1], [rows, size]]
        operands.append(b.weight(x.dtype, b.choose(shapes)))
    return b.op(
        "Gemm",
        ops.transpose(b, x, [1, 0]) if flip_a else x,
        *operands,
        shape=[rows, size],
        transA=int(flip_a),
        transB=int(flip_b),
        alpha=b.choose([None] * 4 + [0.5, -1.5]),
        beta=b.choose([None] * 4 + [2.0, 0.0]),
    )


def linear(b: Builder, x: Tensor, size: int) -> Tensor:
    if x.rank == 2 and x.dtype != "float64" and b.chance(0.6):
        return gemm(b, x, size)
    y = project(b, x, size)
    return ops.binary(b, "Add", y, b.weight(x.dtype, [size])) if b.chance(0.7) else y


@pattern(FLOATS, static=[-1], weight=3)
def linear_between_affines(b: Builder, x: Tensor) -> Tensor:
    for _ in range(b.integer(0, 2)):
        x = affine(b, x, -1)
    x = linear(b, x, width(b))
    for _ in range(b.integer(0, 2)):
        x = affine(b, x, -1)
    return activation(b, x) if b.chance(0.4) else x


@pattern([*FLOATS, "int32", "int64"], static=[-1], opset=9)
def matmul_chain(b: Builder, x: Tensor) -> Tensor:
    return project(b, project(b, x, width(b)), width(b))


@pattern(FLOATS, static=[-1], weight=3)
def parallel_linears(b: Builder, x: Tensor) -> Tensor:
    sizes = [width(b) for _ in range(b.integer(2, 4))]
    same_size = b.chance(0.4)
    branches = [linear(b, x, sizes[0] if same_size else size) for size in sizes]
    if b.chance(0.5):
        branches = [b.op("Relu", y) if b.chance(0.8) else activation(b, y) for y in branches]
    if same_size and b.chance(0.6):
        return ops.binary(b, b.choose(["Add", "Mul"]), branches[0], branches[1])
    return ops.concat(b, branches, b.axis(x) if same_size else x.rank - 1)


@pattern(FLOATS, static=[-1])
def low_rank_adapter(b: Builder, x: Tensor) -> Tensor:
    size = width(b)
    narrow = project(b, activation(b, x) if b.chance(0.15) else x, b.integer(1, 2))
    update = ops.with_number(b, "Mul", project(b, narrow, size), 0.5)
    return ops.binary(b, "Add", linear(b, x, size), update)


@pattern(["float32"], [3], static=[-1], weight=4)
def attention(b: Builder, x: Tensor) -> Tensor:
    heads, size = b.integer(1, 3), b.choose([2, 4])
    batch, length, _ = x.shape

    def by_head(perm: list[int]) -> Tensor:
        y = linear(b, x, heads * size)
        y = ops.reshape(b, y, [0, 0, heads, size], [batch, length, heads, size])
        return ops.transpose(b, y, perm)

    scores = ops.matmul(b, by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1]))
    scores = ops.with_number(b, b.choose(["Div", "Mul"]), scores, size**0.5)
    if isinstance(length, int) and b.chance(0.6):
        mask_shape = b.choose([[length], [length, length], [length, 1], [1, heads, 1, length]])
        scores = ops.binary(b, "Add", scores, b.weight(x.dtype, mask_shape))
    weights = ops.softmax(b, scores, 2 if b.chance(0.15) else 3)
    mixed = ops.transpose(b, ops.matmul(b, weights, by_head([0, 2, 1, 3])), [0, 2, 1, 3])
    return ops.reshape(b, mixed, [0, 0, -1], [batch, length, heads * size])


@pattern(["float32"], range(2, 5), static=[-1])
def classifier_head(b: Builder, x: Tensor) -> Tensor:
    x = linear(b, x, width(b))
    if x.rank > 2:
        mean = b.chance(0.4)
        x = ops.reduce(b, "ReduceMean", x, [1], keep=False) if mean else ops.gather(b, x, 1, 0)
    return ops.softmax(b, linear(b, x, b.integer(2, 3)), x.rank - 1)
