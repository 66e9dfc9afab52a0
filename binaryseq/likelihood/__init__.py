"""The engine: state models in `latent`, and the random effects around any of them in `mixed`."""
