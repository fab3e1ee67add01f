"""Turning a building's evidence into the chance that it is right."""

from collections.abc import Sequence

import numpy as np
import torch


def fit_calibration(
    evidence: np.ndarray, right: np.ndarray, weights: np.ndarray, prior: Sequence[float], pull: float
) -> tuple[float, ...]:
    """A logistic regression from evidence to being right, whose coefficients are pulled towards `prior`."""
    x, y, weight, start = (torch.tensor(np.array(values, float)) for values in (evidence, right, weights, prior))
    # About the mean, a change of slope does not shift the level, and the level may move more freely.
    mean = torch.cat([torch.zeros(1), x[:, 1:].sum(0) / max(1, len(x))])
    firmness = pull * torch.tensor([0.25] + [1.0] * (len(start) - 1)).double()
    change = torch.zeros_like(start, requires_grad=True)
    solver = torch.optim.LBFGS([change], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        solver.zero_grad()
        logits = x @ start + (x - mean) @ change
        entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, weight, reduction="sum")
        total = entropy + firmness @ change.square()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    solver.step(loss)  # type: ignore[no-untyped-call]
    fitted = (start + change).detach()
    fitted[0] -= mean @ change.detach()
    return tuple(round(value, 4) for value in fitted.tolist())
