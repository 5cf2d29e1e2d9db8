"""Fit a judge to human judgments, or to another judge's labels."""
