"""The recurrent network of `garblegate.detectors.learned.recurrent` in PyTorch, and how it is fitted."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

LANES, STEPS = 96, 32


class Recurrent(nn.Module):
    def __init__(self, inputs, hidden, state, scores):
        super().__init__()
        self.dense = nn.Linear(inputs + state, hidden)
        self.update = nn.Linear(hidden, 2 * state)
        self.scores = nn.Linear(state, scores)
        with torch.no_grad():
            self.update.bias[:state] = torch.linspace(-1.8, 0.8, state)  # memories of many lengths
            self.scores.weight *= 4

    def embed(self, batch):
        return batch["inputs"]

    def forward(self, batch, state):
        states = []
        for inputs, first in zip(self.embed(batch), batch["first"], strict=True):
            state = state * ~first[:, None]
            gate, target = self.update(self.dense(torch.cat((inputs, state), 1)).relu()).tanh().chunk(2, 1)
            states.append(state := state + (gate + 1) * (target - state) / 2)
        return self.scores(torch.stack(states)), state

    def arrays(self):
        named = self.state_dict().items()
        return {name.replace(".weight", "").replace(".", "_"): tensor.numpy().copy() for name, tensor in named}


class Steps:
    """The steps of many texts, end to end. `columns["first"]` marks where each text starts."""

    def __init__(self, columns):
        self.columns = {name: torch.from_numpy(column) for name, column in columns.items()}
        self.starts = np.flatnonzero(columns["first"])
        self.spans = np.split(np.arange(len(columns["first"])), self.starts[1:])

    def batches(self, texts):
        """The given texts, dealt into lanes that are read side by side."""
        order = np.concatenate([self.spans[text] for text in texts])
        lanes = np.resize(order, (LANES, -(-len(order) // LANES)))
        for start in range(0, lanes.shape[1], STEPS):
            index = torch.from_numpy(lanes[:, start : start + STEPS].T.copy())
            yield index, {name: column[index] for name, column in self.columns.items()}


def fit(network, steps, texts_of_epoch, epochs, seed=0):
    """A step has a `weight`, and a `label`: 0 if it is healthy, else 1 + the number of the score that should rise."""
    optimizer, random = torch.optim.AdamW(network.parameters(), weight_decay=0.05), np.random.default_rng(seed)
    for epoch in range(epochs):
        texts = random.permutation(texts_of_epoch(epoch, random))
        network.train()
        state, losses = torch.zeros(LANES, network.scores.in_features), []
        count = sum(len(steps.spans[text]) for text in texts) / (LANES * STEPS)
        for number, (_, batch) in enumerate(steps.batches(texts)):
            progress = (epoch + number / count) / epochs
            optimizer.param_groups[0]["lr"] = 0.012 * min(progress * 30 + 0.02, 1) * max(1.01 - progress, 0.01)
            scores, state = network(batch, state.detach())
            loss = _loss(scores, batch["label"], batch["weight"])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch + 1} of {epochs}: loss {np.mean(losses):.4f}", flush=True)


def _loss(scores, label, weight):
    garbage = scores.logsumexp(-1)
    # A confident false alarm costs far more than a doubtful one: only those become false cuts.
    alarm = softplus(garbage) + 0.25 * softplus(garbage) ** 2
    cause = -scores.log_softmax(-1).gather(-1, (label.long() - 1).clamp(0)[..., None])[..., 0]
    return (weight * torch.where(label > 0, softplus(-garbage) + 0.1 * cause, alarm)).mean()


@torch.no_grad()
def peaks(network, steps, texts):
    """The highest score in each of the texts."""
    network.eval()
    highest, state = torch.full((len(steps.columns["first"]),), -99.0), torch.zeros(LANES, network.scores.in_features)
    for index, batch in steps.batches(texts):
        scores, state = network(batch, state)
        highest[index] = scores.logsumexp(-1)
    return np.maximum.reduceat(highest.numpy(), steps.starts)[texts]
