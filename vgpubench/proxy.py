"""The lab's proxy, as it is handed to the programs that download."""

from collections.abc import Mapping
from types import MappingProxyType

Proxy = Mapping[str, str]
"""The environment variables that send a program's downloads through the proxy."""

NO_PROXY: Proxy = MappingProxyType({})
"""Leaves it to the user's own environment."""
