"""Linear layers through oneDNN, which torch ships but leaves unused for float32.

torch's default, MKL, keeps its AVX-512 kernels from AMD processors; oneDNN does not, and it
can apply the operation that follows a product while the result is still in the cache.
"""

import os
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Then = Literal["none", "swish", "add", "mul"]
_ops: Any = torch.ops.mkldnn

# Each pack has another length, and so new kernels. Keeping the default 1,024 costs a gigabyte.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")


class PackedLinear(nn.Module):
    """A frozen linear layer with its weights in oneDNN's own layout."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = _ops._reorder_linear_weight(linear.weight.detach(), 1024)
        self.bias = linear.bias

    def forward(self, inputs: Tensor, then: Then = "none", other: Tensor | None = None) -> Tensor:
        if other is None:
            return _ops._linear_pointwise(inputs, self.packed, self.bias, then, [], "")
        return _ops._linear_pointwise.binary(inputs, other, self.packed, self.bias, then)


def project(linear: nn.Module, inputs: Tensor, then: Then, other: Tensor | None = None) -> Tensor:
    """`linear(inputs)`, then its swish, or its sum or product with `other`."""
    if isinstance(linear, PackedLinear):
        return linear(inputs, then, other)
    result = linear(inputs)
    if other is None:
        return functional.silu(result)
    return result + other if then == "add" else result * other


def applies_to(weight: Tensor) -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return on_x86 and weight.is_cpu and weight.dtype == torch.float32


def pack_linears(model: nn.Module) -> None:
    """Swap a model's linear layers for packed ones, where oneDNN applies. For inference only."""
    for name, child in model.named_children():
        if type(child) is nn.Linear and applies_to(child.weight):
            setattr(model, name, PackedLinear(child))
        else:
            pack_linears(child)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (gradient,) = ctx.saved_tensors, gradients
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _product(gradient, weight.T) if for_inputs else None,
            _product(rows.T, inputs.flatten(0, -2).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _ops._linear_pointwise(inputs, weight, bias, "none", [], "")


def train_through_onednn(model: nn.Module) -> None:
    """Send a model's large linear layers through oneDNN, forwards and backwards."""
    for linear in model.modules():
        if (
            type(linear) is nn.Linear
            and applies_to(linear.weight)
            and min(linear.weight.shape) > 64
        ):
            linear.forward = lambda input, own=linear: _Linear.apply(input, own.weight, own.bias)  # pyright: ignore[reportAttributeAccessIssue]
