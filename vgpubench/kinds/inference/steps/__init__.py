"""Decides the next inference measurement from the records so far, writes its jobs, and judges their logs."""
