"""The loss of one sentence, summed over the batch:

CE(U^0) + CE(U^K) + lambda * sum over k = 1..K-1 of KL(softmax U^K, detached || softmax U^k)
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..corpus.vocabulary import BOS, PAD
from ..options import option
from .fast.layout import Layout


@dataclass
class LossConfig:
    distill_weight: float = option(15.0, "lambda, the weight of the iterative distillation loss")
    distill_reduction: str = option("mean", "how the KL is reduced over a sentence", choices=("mean", "sum"))
    distill_temperature: float = option(1.0, "softens teacher and students; the KL is scaled by its square", low=0.01)
    no_detach_teacher: bool = option(False, "let the KL's gradient reach U^K too")
    label_smoothing: float = option(0.0, "share of each target's probability spread over the vocabulary", high=1)


def translation_losses(logits: Tensor, targets: Tensor, config: LossConfig) -> dict[str, Tensor]:
    """`loss` and its terms, from U^0..U^K (K + 1, N, V) and the targets (B, L)."""
    real = targets != PAD
    layout = Layout.of(real)
    tokens, counted = layout.rows(targets), layout.rows(real)
    logits = _at_least_float32(logits)
    log_probs = logits.log_softmax(-1)

    nll = -log_probs.gather(-1, tokens.expand(len(logits), -1)[..., None]).squeeze(-1)  # (K + 1, N)
    smoothed = torch.lerp(nll, -log_probs.mean(-1), config.label_smoothing) if config.label_smoothing else nll
    cross_entropy = (smoothed * counted).sum(1)
    terms = {"nll_loss": (nll[-1] * counted).sum(), "ce_final": cross_entropy[-1]}
    loss = cross_entropy[-1]

    if len(logits) > 1:
        terms["ce_initial"] = cross_entropy[0]
        loss = loss + cross_entropy[0]
    if len(logits) > 2:
        temperature = config.distill_temperature
        softened = log_probs[1:] if temperature == 1 else (logits[1:] / temperature).log_softmax(-1)
        students, teacher = softened.split([len(softened) - 1, 1])
        if not config.no_detach_teacher:
            teacher = teacher.detach()
        divergence = (teacher.exp() * (teacher - students)).sum(-1) * temperature**2  # (K - 1, N)
        shares = real.to(logits.dtype) / real.sum(1, keepdim=True) if config.distill_reduction == "mean" else real
        terms["distill"] = (divergence * layout.rows(shares)).sum()
        loss = loss + config.distill_weight * terms["distill"]
    return {"loss": loss, **terms}


def ctc_loss(logits: Tensor, steps: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The CTC loss of logits (passes, B, T, labels), and the number of clips too short to spell their labels (B, S).

    Those clips add nothing to the loss, and neither do clips without labels.
    """
    counts = (labels != PAD).sum(1)
    repeats = ((labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] != PAD)).sum(1)  # each needs a blank in between
    passes = len(logits)
    log_probs = _at_least_float32(logits).log_softmax(-1).flatten(0, 1).transpose(0, 1)
    losses = F.ctc_loss(
        log_probs, labels.repeat(passes, 1), steps.repeat(passes), counts.repeat(passes), BOS, "none", zero_infinity=True
    )
    return (losses.view(passes, -1) * (counts > 0)).sum(), (steps < counts + repeats).sum()


def _at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
