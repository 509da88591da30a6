"""BFGS for a batch of networks: its rules, and its arithmetic for each device."""
