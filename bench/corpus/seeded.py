"""Seeded data for weights and inputs."""

from collections.abc import Sequence

import numpy as np

from bench.inference import Array


def normal(rng: np.random.Generator, shape: Sequence[int], std: float = 1.0) -> Array:
    return rng.standard_normal(tuple(shape), dtype=np.float32) * np.float32(std)
