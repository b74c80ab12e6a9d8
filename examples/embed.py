"""Embeds a corpus, and runs out of memory: each kept slice is a view of a whole batch's output."""

import torch
from torch import nn

VOCABULARY, LENGTH, WIDTH, BATCH, BATCHES = 32000, 512, 1024, 128, 40


def main() -> None:
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, WIDTH)).cuda()
    embeddings = []
    with torch.no_grad():
        for _ in range(BATCHES):
            tokens = torch.randint(VOCABULARY, (BATCH, LENGTH), device="cuda")
            embeddings.append(model(tokens)[:, 0])
    print("embedded", tuple(torch.cat(embeddings).shape))


if __name__ == "__main__":
    main()
