"""Writes small `torch.export` files, as a user might bring them. Run it with a Python that has PyTorch."""

import sys
from pathlib import Path

import torch


class Ranker(torch.nn.Module):
    """Takes tensors by position and by name, one with a single value for each sample, and a constant."""

    def __init__(self):
        super().__init__()
        self.users = torch.nn.Embedding(4, 5)
        self.layer = torch.nn.Linear(6, 5)

    def forward(self, features, scale, *, user):
        hidden = self.layer(features).to(torch.float32) + self.users(user)
        return {"scores": hidden * scale, "best": hidden.argmax(dim=1)}


class Encoder(torch.nn.Module):
    """Gives each token's embedding, and their sum."""

    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(50, 4)

    def forward(self, input_ids, attention_mask):
        hidden = self.words(input_ids)
        return hidden, (hidden * attention_mask[:, :, None]).sum(dim=1)


torch.manual_seed(0)
folder = Path(sys.argv[1])
batch = torch.export.Dim("batch", max=3)
ranker = torch.export.export(
    Ranker(),
    (torch.rand(2, 6), 2),
    {"user": torch.tensor([0, 1])},
    dynamic_shapes={"features": {0: batch}, "scale": None, "user": {0: batch}},
)
torch.export.save(ranker, folder / "ranker.pt2")
torch.export.save(torch.export.export(torch.nn.Linear(6, 5), (torch.rand(8, 6),)), folder / "eights.pt2")
sequences = {0: batch, 1: torch.export.Dim("tokens", max=64)}
tokens = (torch.ones(2, 8, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64))
torch.export.save(torch.export.export(Encoder(), tokens, dynamic_shapes=(sequences, sequences)), folder / "encoder.pt2")
