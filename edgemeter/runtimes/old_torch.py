"""What today's models call and torch 1.10 lacks, by the formulas in PyTorch's manual."""

import math
from typing import Any, Optional, Sequence

import torch
from torch import Tensor


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return torch.nn.functional.gelu(x)
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Optional[Tensor] = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Optional[float] = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = query * (query.size(-1) ** -0.5 if scale is None else scale) @ key.transpose(-2, -1)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    return scores.softmax(-1) @ value


def rms_norm(
    x: Tensor, normalized_shape: Sequence[int], weight: Any = None, eps: Optional[float] = None
) -> Tensor:
    mean = (x * x).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    x = x * (mean + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return x if weight is None else x * weight


LACKING = {
    "scaled_dot_product_attention": scaled_dot_product_attention,
    "rms_norm": rms_norm,
    "mT": lambda x: x.transpose(-2, -1),
    "unflatten": lambda x, dim, sizes: x.unflatten(dim, sizes),
    "lift_fresh": torch.clone,
    "lift_fresh_copy": torch.clone,
}
