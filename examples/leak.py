"""Trains a classifier, and leaks: it keeps each step's logits on the GPU for a later metric."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEATURES, CLASSES, BATCH, STEPS = 1024, 8192, 512, 30

history: list[dict[str, Tensor]] = []


def main() -> None:
    model = nn.Sequential(nn.Linear(FEATURES, FEATURES), nn.ReLU(), nn.Linear(FEATURES, CLASSES))
    model.cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(STEPS):
        inputs = torch.randn(BATCH, FEATURES, device="cuda")
        labels = torch.randint(CLASSES, (BATCH,), device="cuda")
        logits = model(inputs)
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append({"logits": logits.detach(), "labels": labels})
    print("kept the predictions of", len(history), "steps")


if __name__ == "__main__":
    main()
