"""Models, precisions, data sets, scoring and Triton configurations."""
