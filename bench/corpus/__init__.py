"""Twenty models of real architectures with seeded random weights. Nothing is downloaded."""
