"""Dropout that draws its masks from raw random bits on a CPU, where torch draws them one number at a time."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def add_dropped(x: Tensor, update: Tensor, p: float) -> Tensor:
    """x + dropout(update)"""
    if p == 0:
        return x + update
    if not x.is_cpu:
        return x + F.dropout(update, p)
    return torch.addcmul(x, update, _kept(update, p), value=1 / (1 - p))


def dropout(x: Tensor, p: float) -> Tensor:
    if p == 0:
        return x
    return x * _kept(x, p) / (1 - p) if x.is_cpu else F.dropout(x, p)


def relu_dropout_(x: Tensor, p: float) -> Tensor:
    """dropout(relu(x)); overwrites x."""
    if p == 0:
        return x.relu_()
    return _ReluDropout.apply(x, p) if x.is_cpu else F.dropout(x.relu_(), p)


class _ReluDropout(torch.autograd.Function):
    """Keeps only its output, whose zeros say where either step stopped the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float) -> Tensor:
        ctx.scale = 1 / (1 - p)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.relu_().mul_(_kept(x, p)).mul_(ctx.scale))
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0).mul_(ctx.scale), None


def _kept(like: Tensor, p: float) -> Tensor:
    seed = int(torch.randint(2**62, ()))  # from torch, which fairseq reseeds at every update
    draws = np.random.SFC64(seed).random_raw(like.numel() // 4 + 1).view(np.uint16)[: like.numel()]
    return torch.from_numpy((draws >= round(p * 2**16)).view(np.uint8)).view(like.shape)
