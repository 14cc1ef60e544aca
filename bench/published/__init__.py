"""Trained models as people publish and export them: with dynamic axes, and real inputs."""
