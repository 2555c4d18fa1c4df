"""How the records of hashing jobs are read."""

from vgpubench.kinds.results import Results


class HashingResults(Results):
    titles = {"sha256": "SHA-256", "md5": "MD5"}
    verb = "hashes"


RESULTS = HashingResults()
