"""Trains variants of a recipe over several seeds, and compares them."""
