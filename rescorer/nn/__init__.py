"""Layers, the optimiser and the training loop of every network here."""
