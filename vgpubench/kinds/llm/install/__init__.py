"""Installs llama.cpp into the user's cache."""
