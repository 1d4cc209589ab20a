"""Decisions that follow from predictions, and their effects."""
