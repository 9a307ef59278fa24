"""Convolution, pooling, gather and scatter as plain loops over their definitions."""

import math

import numpy as np


def pad(x, value, config):
    """`config` has (low, high, interior) for each axis."""
    for axis, (low, high, interior) in enumerate(config):
        x = np.moveaxis(x, axis, 0)
        length = max(0, len(x) + (len(x) - 1) * interior) + low + high
        padded = np.full((max(length, 0), *x.shape[1:]), value, x.dtype)
        for i, item in enumerate(x):
            if 0 <= low + i * (interior + 1) < length:
                padded[low + i * (interior + 1)] = item
        x = np.moveaxis(padded, 0, axis)
    return x


def windows(x, fill, window, strides, padding, base_dilation, dilation):
    """The shape of the grid of windows over the last axes of x, and each position in it with its window."""
    ones = (1,) * len(window)
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilation or ones, strict=True)]
    if isinstance(padding, str):
        sizes = zip(x.shape[-len(window) :], strides, spans, strict=True)
        totals = [0 if padding == "VALID" else max((math.ceil(n / s) - 1) * s + k - n, 0) for n, s, k in sizes]
        padding = [(t // 2, t - t // 2) if padding == "SAME" else (t - t // 2, t // 2) for t in totals]
    config = [(*pair, step - 1) for pair, step in zip(padding, base_dilation or ones, strict=True)]
    x = pad(x, fill, [(0, 0, 0)] * (x.ndim - len(window)) + config)
    grid = [len(range(0, n - k + 1, s)) for n, k, s in zip(x.shape[-len(window) :], spans, strides, strict=True)]

    def at(position):
        steps = zip(position, strides, spans, dilation or ones, strict=True)
        return x[(..., *(slice(i * s, i * s + k, d) for i, s, k, d in steps))]

    return grid, [(position, at(position)) for position in np.ndindex(*grid)]


def reduce_window(x, init, combine, window, strides, padding="VALID", base_dilation=None, window_dilation=None):
    grid, found = windows(x, init, window, strides, padding, base_dilation, window_dilation)
    return np.array([combine.reduce(part, None, initial=init) for _, part in found], x.dtype).reshape(grid)


def conv(lhs, rhs, strides, padding, lhs_dilation=None, rhs_dilation=None, dimension_numbers=None, **groups):
    if dimension_numbers is not None:
        (lhs_layout, rhs_layout, out_layout), space = dimension_numbers, dimension_numbers[1].strip("IO")
        lhs, rhs = np.einsum(f"{lhs_layout}->NC{space}", lhs), np.einsum(f"{rhs_layout}->OI{space}", rhs)
        return np.einsum(
            f"NC{space}->{out_layout}", conv(lhs, rhs, strides, padding, lhs_dilation, rhs_dilation, **groups)
        )
    for name, count in groups.items():
        parts = zip(np.split(lhs, count, 0 if name == "batch_group_count" else 1), np.split(rhs, count), strict=True)
        return np.concatenate([conv(*part, strides, padding, lhs_dilation, rhs_dilation) for part in parts], 1)
    grid, found = windows(lhs, 0, rhs.shape[2:], strides, padding, lhs_dilation, rhs_dilation)
    result = np.zeros((len(lhs), len(rhs), *grid), lhs.dtype)
    for position, part in found:
        result[(..., *position)] = np.tensordot(part, rhs, (range(1, lhs.ndim), range(1, lhs.ndim)))
    return result


def conv_gradient(lhs, rhs, strides, padding, transpose_kernel):
    """The gradient of a convolution of one spatial axis, by writing each window back where it was read."""
    (stride,), size, length = strides, len(rhs), lhs.shape[1]
    kernel = rhs if transpose_kernel else rhs[::-1].swapaxes(1, 2)
    result = np.zeros((len(lhs), (length - 1) * stride + max(size, stride), kernel.shape[1]), lhs.dtype)
    for i in range(length):
        result[:, i * stride : i * stride + size] += np.einsum("no,kio->nki", lhs[:, i], kernel)
    start = max(size - stride, 0) // 2
    return result if padding == "VALID" else result[:, start : start + length * stride]


def placed(shape, indices, numbers, sizes, clip):
    """For each window: its position, and its slices of the operand, or None if it doesn't fit."""
    _, _, start_axes, batch_axes, index_batch_axes = numbers
    for position in np.ndindex(*indices.shape[:-1]):
        start = np.zeros(len(shape), int)
        start[list(start_axes)] = indices[position]
        start[list(batch_axes)] = [position[axis] for axis in index_batch_axes]
        moved = np.clip(start, 0, np.subtract(shape, sizes))
        yield position, tuple(map(slice, moved, moved + sizes)) if clip or (moved == start).all() else None


def gather(x, indices, numbers, sizes, mode="clip", fill_value=None):
    kept = [size for axis, size in enumerate(sizes) if axis not in (*numbers[1], *numbers[3])]
    result = np.zeros((*indices.shape[:-1], *kept), x.dtype)
    for position, slices in placed(x.shape, indices, numbers, sizes, mode == "clip"):
        result[position] = fill_value if slices is None else x[slices].reshape(kept)
    return np.moveaxis(result, range(-len(kept), 0), numbers[0])


def scatter(combine, x, indices, updates, numbers, mode="drop"):
    updates = np.moveaxis(updates, numbers[0], range(-len(numbers[0]), 0))
    kept = iter(updates.shape[indices.ndim - 1 :])
    sizes = [1 if axis in (*numbers[1], *numbers[3]) else next(kept) for axis in range(x.ndim)]
    result = x.copy()
    for position, slices in placed(x.shape, indices, numbers, sizes, mode == "clip"):
        if slices is not None:
            result[slices] = combine(result[slices], updates[position].reshape(sizes))
    return result
