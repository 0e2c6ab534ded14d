"""A small classifier, trained through either library's functions and optimiser."""

import torch


def loss_curve(functions, optimizer_class, steps, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    x, teacher, first, second = (
        torch.randn(shape, generator=generator).to(device)
        for shape in [(48, 10), (10, 4), (10, 16), (16, 4)]
    )
    labels = (x @ teacher).argmax(1)
    gamma, beta = x.new_ones(16), x.new_zeros(16)
    parameters = [each.requires_grad_() for each in (first, gamma, beta, second)]
    optimizer, curve = optimizer_class(parameters, lr=0.03), []
    for _ in range(steps):
        hidden = functions.layer_norm(x @ first, (16,), gamma, beta)
        loss = functions.cross_entropy(hidden * functions.softmax(hidden, -1) @ second, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return curve
