"""The optimizers: SGD with momentum, LARS and Adam."""

from collections.abc import Iterable
from typing import Any

import torch

from vgpubench.kinds.training.runner.job import TrainingSettings, classifies_images

MOMENTUM = 0.9
TRUST_COEFFICIENT = 0.001
_ADAM_BETAS = (0.9, 0.98)


def optimizer_for(network: Any, settings: TrainingSettings) -> Any:
    """The recipe's optimizer. A measurement of throughput has no recipe, and takes a rate that is safe."""
    recipe = settings.recipe
    if recipe is None:
        if classifies_images(settings.model):
            return torch.optim.SGD(network.parameters(), lr=0.01, momentum=MOMENTUM, weight_decay=1e-4)
        return torch.optim.Adam(network.parameters(), lr=1e-4, betas=_ADAM_BETAS, fused=True)

    # As in MLPerf, biases and the normalisations' parameters get neither weight decay nor LARS's local rate.
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    groups = [
        {"params": weights, "weight_decay": recipe.weight_decay},
        {"params": others, "weight_decay": 0.0, "has_local_rate": False},
    ]
    if recipe.optimizer == "lars":
        return Lars(groups, lr=0.0)
    if recipe.optimizer == "adam":
        return torch.optim.AdamW(groups, lr=0.0, betas=_ADAM_BETAS, fused=True)
    return torch.optim.SGD(groups, lr=0.0, momentum=MOMENTUM)


class Lars(torch.optim.Optimizer):
    """Layer-wise adaptive rate scaling, after You, Gitman and Ginsburg (2017). For a layer's weights w and gradient g:

    local rate = trust × |w| / (|g| + decay × |w|)
    velocity   = momentum × velocity + rate × local rate × (g + decay × w)
    w          = w - velocity
    """

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "has_local_rate": True})

    def step(self) -> None:
        with torch.no_grad():
            for group in self.param_groups:
                self._step_group(group)

    def _step_group(self, group: dict[str, Any]) -> None:
        """PyTorch's `_foreach` functions take all layers at once, which spares a GPU hundreds of small kernels."""
        weights = group["params"]
        gradients = [weight.grad for weight in weights]
        updates = torch._foreach_add(gradients, weights, alpha=group["weight_decay"])
        if group["has_local_rate"]:
            weight_norms = torch.stack(torch._foreach_norm(weights))
            gradient_norms = torch.stack(torch._foreach_norm(gradients))
            local_rates = TRUST_COEFFICIENT * weight_norms / (gradient_norms + group["weight_decay"] * weight_norms)
            is_defined = (weight_norms > 0) & (gradient_norms > 0)
            torch._foreach_mul_(updates, torch.where(is_defined, local_rates, 1.0).unbind())

        for weight in weights:
            if "velocity" not in self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocities = [self.state[weight]["velocity"] for weight in weights]
        torch._foreach_mul_(velocities, MOMENTUM)
        torch._foreach_add_(velocities, updates, alpha=group["lr"])
        torch._foreach_sub_(weights, velocities)
