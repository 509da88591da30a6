"""A run: its config, its inputs, its folder and its results."""
