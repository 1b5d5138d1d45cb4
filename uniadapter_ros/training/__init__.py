"""Recipes for the weights and constants that ship with the package."""
