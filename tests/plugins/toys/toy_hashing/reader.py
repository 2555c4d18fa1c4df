"""How the records of hashing jobs are read."""

from vgpubench.kinds.reader import RecordReader


class HashingReader(RecordReader):
    titles = {"sha256": "SHA-256", "md5": "MD5"}
    verb = "hashes"


READER = HashingReader()
