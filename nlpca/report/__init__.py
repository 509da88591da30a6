"""A run's report: the page, its wording, and a module for each kind of model."""
