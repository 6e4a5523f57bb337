"""The papers' equations, each a pure function. Equation numbers are those of the MIDAR paper.

B is the batch, K the classes, D a feature's width. z are logits and q = softmax(z).
Classes lie on axis 1, so a function that takes (B, K) also takes (B, K, H, W) where it says so.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

UNLABELLED = -100  # a pixel that no loss counts


def labelled_mean(values: Tensor, labels: Tensor) -> Tensor:
    """The mean over the samples or pixels that have a label; 0 if none has. Both are (B,) or (B, H, W)."""
    labelled = labels != UNLABELLED
    return (values * labelled).sum() / labelled.sum().clamp(min=1)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Mean cross-entropy. logits (B, K) or (B, K, H, W); labels (B,) or (B, H, W)."""
    each = F.cross_entropy(
        logits, labels, reduction="none", ignore_index=UNLABELLED, label_smoothing=smoothing
    )
    return labelled_mean(each, labels)


# MIDAR: the teachers


def supervised_contrastive(embeddings: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Eq. 1, averaged over anchors; one without a positive counts 0. embeddings (N, D), labels (N,)."""
    z = F.normalize(embeddings, dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    similarity = z @ z.T / temperature
    similarity = similarity.masked_fill(itself, torch.finfo(similarity.dtype).min)  # A(i): all but i
    log_probability = similarity.log_softmax(dim=1)
    positive = (labels[:, None] == labels[None, :]) & ~itself  # P(i): the others of i's class
    per_anchor = -log_probability.where(positive, 0).sum(1) / positive.sum(1).clamp(min=1)
    return per_anchor.mean()


def clip_order(order_logits: Tensor, order: Tensor) -> Tensor:
    """Eq. 2: which of the C! orders are the clips in? order_logits (B, C!), order (B,)."""
    return F.cross_entropy(order_logits, order)


# MIDAR: the student


def feature_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """Eq. 3: the MSE to each teacher, summed over teachers. student (B, D), teachers (teachers, B, D)."""
    return (student - teachers).square().mean(dim=(1, 2)).sum()


def output_distillation(target_probs: Tensor, student_logits: Tensor) -> Tensor:
    """Eq. 4: KL(P || q), summed over classes and averaged over the batch. Both are (B, K)."""
    # The floor keeps log P, and so alpha's gradient, finite where a confident teacher makes P exactly 0.
    log_p = target_probs.clamp(min=torch.finfo(target_probs.dtype).tiny).log()
    log_q = student_logits.log_softmax(dim=1)
    return (target_probs * (log_p - log_q)).sum(dim=1).mean()


def adaptive_reweighting(teacher_probs: Tensor, alpha: Tensor) -> Tensor:
    """Eq. 5: P = sum_t softmax(alpha)_t q_t. teacher_probs (teachers, B, K), alpha (teachers,) -> (B, K)."""
    weights = alpha.softmax(dim=0)
    return (weights[:, None, None] * teacher_probs).sum(dim=0)


# Table 5a: other ways to mix teacher_probs (teachers, B, K), given labels (B,), into (B, K)


def correct_teachers(teacher_probs: Tensor, labels: Tensor) -> Tensor:
    """The mean of the teachers that are right. Where none is, P = 0 and Eq. 4 skips the sample."""
    right = (teacher_probs.argmax(dim=2) == labels)[..., None]
    return (right * teacher_probs).sum(dim=0) / right.sum(dim=0).clamp(min=1)


def most_confident_teacher(teacher_probs: Tensor, labels: Tensor) -> Tensor:
    """The teacher with the highest probability for any class."""
    chosen = teacher_probs.amax(dim=2).argmax(dim=0)
    return teacher_probs.take_along_dim(chosen[None, :, None], dim=0)[0]


def lowest_loss_teacher(teacher_probs: Tensor, labels: Tensor) -> Tensor:
    """The teacher with the highest probability for the true class."""
    chosen = teacher_probs.take_along_dim(labels[None, :, None], dim=2).argmax(dim=0, keepdim=True)
    return teacher_probs.take_along_dim(chosen, dim=0)[0]


def mean_of_teachers(teacher_probs: Tensor, labels: Tensor) -> Tensor:
    """Eq. 5 with equal weights."""
    return teacher_probs.mean(dim=0)


# Tables 5b and 5c: other ways to match student (B, D) to teachers (teachers, B, D)


def huber_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """Eq. 3 with the Huber loss, delta 1."""
    return len(teachers) * F.huber_loss(student.expand_as(teachers), teachers)


def covariance_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """Eq. 3 on the features' covariances (CORAL)."""
    return feature_distillation(covariance(student), covariance(teachers))


def mean_feature_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """The MSE to the teachers' mean feature (FitNet)."""
    return F.mse_loss(student, teachers.mean(dim=0))


def covariance(features: Tensor) -> Tensor:
    """(..., B, D) -> (..., D, D), unbiased."""
    centred = features - features.mean(dim=-2, keepdim=True)
    return centred.mT @ centred / (features.shape[-2] - 1)


# Beyond the paper: midar-plus weighs the teachers anew for each clip


def gate(teacher_probs: Tensor, labels: Tensor) -> Tensor:
    """Weights in proportion to each teacher's probability for the true class: (teachers, B)."""
    true = teacher_probs.take_along_dim(labels[None, :, None], dim=2)[..., 0]
    return F.normalize(true + 1e-6, p=1, dim=0)  # equal where every teacher gives it 0


def gated_mixture(teacher_probs: Tensor, weights: Tensor) -> Tensor:
    """Eq. 5 with the gate's weights. teacher_probs (teachers, B, K), weights (teachers, B) -> (B, K)."""
    return (weights[..., None] * teacher_probs).sum(dim=0)


def gated_feature_distillation(student: Tensor, teachers: Tensor, weights: Tensor) -> Tensor:
    """Eq. 3 with the gate's weights (teachers, B). Equal weights give Eq. 3 itself."""
    errors = (student - teachers).square().mean(dim=2)
    return (len(teachers) * weights * errors).mean(dim=1).sum()


# LFME


def expert_guidance(logits: Tensor, expert_probs: Tensor, labels: Tensor | None = None) -> Tensor:
    """LFME's MSE between the target's *logits* and the expert's *probabilities*, unweighted.

    Both are (B, K) or (B, K, H, W). With `labels`, unlabelled pixels are left out.
    """
    each = (logits - expert_probs.detach()).square().mean(dim=1)
    return each.mean() if labels is None else labelled_mean(each, labels)


def rescaling_factors(
    logits: Tensor, expert_probs: Tensor, labels: Tensor, alpha: float
) -> tuple[Tensor, Tensor]:
    """How (alpha / 2) ||z - qE||^2 rescales the gradient of cross-entropy. (B, K), (B, K), (B,).

    Returns F, for the true class's logit, and F', for the wrong ones together; each is (B,).
    A loss weight lambda on `expert_guidance` is alpha = 2 lambda / K.
    """
    true = F.one_hot(labels, logits.shape[1]).bool()
    z_true, z_wrong = logits.where(true, 0).sum(1), logits.where(~true, 0).sum(1)
    expert_true = expert_probs.where(true, 0).sum(1)
    q_wrong = logits.softmax(dim=1).where(~true, 0).sum(1)  # 1 - q_*, without the cancellation
    f_true = 1 - alpha * (z_true - expert_true) / q_wrong
    f_wrong = 1 - alpha * (1 - z_wrong - expert_true) / q_wrong
    return f_true, f_wrong


# LFME's rivals


def spectral_decoupling(logits: Tensor, labels: Tensor) -> Tensor:
    """SD: mean(z^2), which is guidance towards zero. logits (B, K) or (B, K, H, W)."""
    return expert_guidance(logits, torch.zeros_like(logits), labels)


def coral(first: Tensor, second: Tensor) -> Tensor:
    """How far two domains' features (B, D) differ in mean and covariance."""
    return F.mse_loss(first.mean(0), second.mean(0)) + F.mse_loss(covariance(first), covariance(second))


def mmd(first: Tensor, second: Tensor) -> Tensor:
    """The biased MMD^2 of two domains' features (B, D), under seven Gaussian kernels."""
    gammas = torch.logspace(-3, 3, 7, device=first.device, dtype=first.dtype)

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        distances = (a[:, None] - b[None, :]).square().sum(dim=2)
        return (-distances[..., None] * gammas).exp().sum(dim=2).mean()

    return kernel(first, first) + kernel(second, second) - 2 * kernel(first, second)


def irm_penalty(logits: Tensor, labels: Tensor) -> Tensor:
    """g_even * g_odd, with g = dCE(s z)/ds at s = 1, in one domain. logits (B, K), labels (B,)."""
    slope = ((logits.softmax(dim=1) - F.one_hot(labels, logits.shape[1])) * logits).sum(dim=1)
    return slope[0::2].mean() * slope[1::2].mean()
