"""Labels as people have them, in the form that cross-entropy takes."""

import torch
from torch import Tensor

IGNORED = -100  # torch's mark of a sample without a label


def checked_labels(labels: Tensor, logits: Tensor) -> Tensor:
    """Indices (batch,), or probabilities in the shape of the logits."""
    if not isinstance(labels, Tensor):
        raise ValueError(f"labels must be a tensor, not {type(labels).__name__}: give each class's name an index")
    classes = logits.shape[1]
    if labels.shape == logits.shape and classes > 1:
        labels = labels.float()
        if not ((labels >= 0).all() and ((labels.sum(1) - 1).abs() < 0.02).all()):
            raise ValueError("a label with a value for each class must be probabilities, which sum to 1")
        return labels
    labels = labels.squeeze(1) if labels.ndim == logits.ndim else labels
    if labels.shape != logits[:, 0].shape:
        raise ValueError(f"labels of shape {tuple(labels.shape)} do not fit logits of shape {tuple(logits.shape)}")
    indices = labels.long()
    wrong = (indices != labels) | (indices >= classes) | ((indices < 0) & (indices != IGNORED))
    if wrong.any():
        raise ValueError(
            f"the model has {classes} classes, so labels must be whole numbers from 0 to {classes - 1}, "
            f"not {labels[wrong][0].item():g}"
        )
    return indices


def right_answers(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The true class of each labelled sample, and 1 where it is the predicted one."""
    truth = labels.argmax(1) if labels.is_floating_point() else labels
    labelled = truth != IGNORED
    return truth[labelled], (logits.argmax(1) == truth)[labelled].to(torch.float32)
