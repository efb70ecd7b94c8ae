"""Saved results as Markdown, figures and terminal text. Nothing here fits a model."""
