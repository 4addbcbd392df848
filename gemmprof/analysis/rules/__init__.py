"""Diagnoses: one function a rule, and a file for each family."""
