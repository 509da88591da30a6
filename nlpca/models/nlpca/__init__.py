"""NLPCA, its tables and its findings in words."""
