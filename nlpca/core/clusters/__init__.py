"""Clusters of samples, and whether they are more than a convenient partition."""
