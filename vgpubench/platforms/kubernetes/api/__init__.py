"""A thin client of the API server. Objects are plain JSON values.

The client library takes a second to import, so only `login` and `streams` import it, on first use.
"""
