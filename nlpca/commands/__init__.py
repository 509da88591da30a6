"""The work of the three commands: train, evaluate and compare."""
