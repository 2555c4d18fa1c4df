"""A toy kind of work: each tenant hashes blocks of zeros."""
