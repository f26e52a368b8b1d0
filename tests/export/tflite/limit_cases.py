"""One-operator files on both sides of each limit that a version number does not show."""

import numpy as np

from tests.tflite_files import model_of, options, packed, tensor

BINARY = "ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU"
COMPARING = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"


def _ints(values):
    return tensor(np.array(values, np.int32))


def _steps_at(rank):
    full, thin = [2] * rank, [2, 1] * rank
    thin = thin[:rank]

    def x(dtype="float32"):
        return tensor(full, dtype)

    for name in (BINARY + " " + COMPARING).split():
        result = "bool" if name in COMPARING.split() else "float32"
        yield f"{name} broadcast", (name, [x(), tensor(thin)], [x(result)])
        yield name, (name, [x(), x()], [x(result)])
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield f"{name} broadcast", (name, [x("bool"), tensor(thin, "bool")], [x("bool")])
    yield "SELECT_V2 broadcast", ("SELECT_V2", [tensor(thin, "bool"), x(), x()], [x()])
    yield "SELECT_V2", ("SELECT_V2", [x("bool"), x(), x()], [x()])
    zeros, ones = _ints([0] * rank), _ints([1] * rank)
    for step in (
        ("TRANSPOSE", [x(), _ints(range(rank)[::-1])], [x()]),
        ("SLICE", [x(), zeros, ones], [tensor([1] * rank)]),
        ("STRIDED_SLICE", [x(), zeros, ones, _ints([1] * rank)], [tensor([1] * rank)]),
        ("PAD", [x(), _ints([[1, 0]] * rank)], [tensor([3] * rank)]),
        ("PADV2", [x(), _ints([[1, 0]] * rank), tensor([1])], [tensor([3] * rank)]),
        ("BATCH_MATMUL", [x(), x()], [x()], options("BatchMatMulOptions")),
        ("SOFTMAX", [x()], [x()], options("SoftmaxOptions", beta=1.0)),
        ("LOG_SOFTMAX", [x()], [x()]),
        ("L2_NORMALIZATION", [x()], [x()]),
        ("MEAN", [x(), _ints([1])], [tensor(full[1:])]),
        ("SUM", [x(), _ints([1])], [tensor(full[1:])]),
        ("CONCATENATION", [x(), x()], [tensor([4, *full[1:]])]),
        (
            "SPLIT",
            [_ints(0), x()],
            [tensor([1, *full[1:]]) for _ in "ab"],
            options("SplitOptions", numSplits=2),
        ),
        (
            "SPLIT_V",
            [x(), _ints([1, 1]), _ints(0)],
            [tensor([1, *full[1:]]) for _ in "ab"],
            options("SplitVOptions", numSplits=2),
        ),
    ):
        yield step[0], step


def _convolution(groups):
    weights = np.linspace(-1, 1, 16 // groups, dtype=np.float32).reshape(4, 1, 1, -1)
    inputs = [tensor([1, 3, 3, 4]), tensor(weights), tensor(np.zeros(4, np.float32))]
    return "CONV_2D", inputs, [tensor([1, 3, 3, 4])], options("Conv2DOptions", strideW=1, strideH=1)


def _dense(scale):
    weights = tensor(np.arange(1, 9, dtype=np.int8).reshape(2, 4) * 8, scale=scale)
    bias = tensor(np.zeros(2, np.int32), scale=np.multiply(scale, 0.5))
    inputs = [tensor([1, 4], "int8", 0.5), weights, bias]
    return (
        "FULLY_CONNECTED",
        inputs,
        [tensor([1, 2], "int8", 0.1)],
        options("FullyConnectedOptions"),
    )


def limit_cases():
    steps = {f"{name} rank {rank}": step for rank in (4, 5, 6) for name, step in _steps_at(rank)}
    steps |= {"convolution": _convolution(1), "grouped convolution": _convolution(2)}
    steps |= {"per-tensor dense": _dense(0.01), "per-channel dense": _dense([0.01, 0.02])}
    name, inputs, *rest = _convolution(1)
    steps["convolution without bias"] = (name, inputs[:2], *rest)
    return {name: packed(model_of(step)) for name, step in steps.items()}
