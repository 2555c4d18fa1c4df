"""What runs in a tenant: the engine, and the harness that sends it LoadGen's queries."""
