"""A small model that uses seed, randint, gaussian, randperm and poisson, and Paddle's numbers.

python examples/demo.py
"""

import torch

import paddle_rng as pr

ops = torch.ops.paddle_rng
FEATURES = 16


class PhotonDenoiser(torch.nn.Module):
    """Learns the brightness of a patch from a noisy, shifted and shuffled count of its photons."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = torch.nn.Linear(FEATURES, 32)
        self.output = torch.nn.Linear(32, 1)

    def forward(self, brightness: torch.Tensor) -> torch.Tensor:
        device = brightness.device
        photons = ops.poisson(20 * brightness.expand(-1, FEATURES))
        photons = photons + ops.randint(-1, 2, photons.shape, device=device)
        photons = photons + ops.gaussian(photons.shape, std=0.5, device=device)
        hidden = self.hidden(photons[:, ops.randperm(FEATURES, device=device)] / 20).relu()
        seed = ops.seed(deterministic=True, rng_name="dropout", device=device)
        return self.output(ops.dropout(hidden, 0.1, seed_tensor=seed))


def show_paddles_numbers() -> None:
    """Each line is what Paddle 3.3.1 gives on the CPU for the call on its left."""
    pr.seed(2021)
    print("paddle.seed(2021)")
    print("paddle.randn([3])                    ", ops.gaussian([3]))
    print("paddle.randint(0, 100, [5])          ", ops.randint(0, 100, [5]))
    print("paddle.randperm(6)                   ", ops.randperm(6))
    print("paddle.poisson(paddle.full([4], 9.)) ", ops.poisson(torch.full([4], 9.0)))


def train(device: str) -> None:
    pr.seed(0)
    pr.set_random_seed_generator("dropout", 1)
    model = pr.init.like_paddle(PhotonDenoiser().to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(101):
        brightness = pr.uniform((64, 1), device=device)
        loss = torch.nn.functional.mse_loss(model(brightness), brightness)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(f"step {step:3} on {device}: loss {loss.item():.4f}")


if __name__ == "__main__":
    print(pr.build_info())
    show_paddles_numbers()
    train("cuda" if torch.cuda.is_available() and pr.build_info()["cuda_kernels"] else "cpu")
