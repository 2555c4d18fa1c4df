"""What runs in every tenant, whatever its kind of work: the mailbox, the stages, NVML and telemetry."""
