"""Installs a Triton server on this computer."""
