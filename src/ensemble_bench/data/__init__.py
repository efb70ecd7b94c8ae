"""Datasets, their folds and their in-fold preprocessing."""
