"""Installs llama.cpp's server for CPUs, from conda-forge's build.

Only the server and the libraries that it loads are kept, side by side in one folder. So the same cache entry runs on
this computer, and in any image with glibc to which it is uploaded.
"""

import platform
import re
import sys
from functools import partial
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.installer import InstallFailed
from vgpubench.kinds.llm.install.conda import Package, unpack
from vgpubench.progress import Progress, Update
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint

BUILD = "b9222"
SERVER = "llama-server"

_MKL_PARTS = ("rt", "core", "intel_lp64", "gnu_thread", "def", "avx2", "avx512")
"""What MKL loads for a product of matrices, with the settings of `environment`. Other makers' CPUs get `def`."""


def _libraries(*file_names: str) -> dict[str, str]:
    """Each library's path in its package, and the name by which programs look for it."""
    return {f"lib/{name}": re.sub(r"(\.so\.[0-9]+).*", r"\1", name) for name in file_names}


PACKAGES = (
    Package(
        "llama.cpp-9222-cpu_mkl_h261e0c4_0",
        "4d5b097a4996dc407c01f4ff3351a88e0763b392f8547f2b7fa16a18b049be2c",
        15_548_377,
        {"bin/llama-server": SERVER}
        | _libraries("libllama.so.0.0.1", "libllama-common.so.0.0.1", "libmtmd.so.0.0.1")
        | _libraries(*(f"libggml{part}.so.0.12.0" for part in ("", "-base", "-blas", "-cpu", "-vulkan"))),
    ),
    Package(
        "mkl-2026.1.0-hd2095e1_245",
        "a2699b4db5f93ae7211249f5b8df4981c22765c392cc6d34c18d76994fe3b327",
        142_335_878,
        _libraries(*(f"libmkl_{part}.so.3" for part in _MKL_PARTS)),
    ),
    Package(
        "libgomp-16.2.0-he0feb66_7",
        "92a0bb350c7be6a4eedcb4e111c60aefd176018e6b1c009a6e025dbe9bbcd758",
        640_566,
        _libraries("libgomp.so.1.0.0"),
    ),
    Package(
        "libgcc-16.2.0-ha9f2e26_7",
        "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea",
        1_058_444,
        _libraries("libgcc_s.so.1"),
    ),
    Package(
        "libstdcxx-16.2.0-h934c35e_7",
        "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745",
        6_615_436,
        _libraries("libstdc++.so.6.0.36"),
    ),
    Package(
        "openssl-3.6.5-h781a0a9_0",
        "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
        3_195_299,
        _libraries("libssl.so.3", "libcrypto.so.3"),
    ),
    Package(
        "libvulkan-loader-1.4.357.0-h0e34353_2",
        "a70c25b66321ee77f9892b205e3247263c400803f543dc8aca53d569a59c5a77",
        206_957,
        _libraries("libvulkan.so.1.4.357"),
    ),
)


def why_unavailable() -> str | None:
    """Why this computer cannot run it, as a clause for a message. None if it can."""
    if sys.platform == "linux" and platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc":
        return None
    return (
        "vgpubench's llama.cpp needs Linux on x86-64 with glibc. "
        "Give a `command` of your own as the `engine`, or drive a remote lab"
    )


def installed_llama_cpp(progress: Progress, proxy: Proxy = NO_PROXY) -> Path:
    """The cache entry that holds `SERVER`. It is installed on first use."""

    def build(folder: Path) -> None:
        total = sum(package.size for package in PACKAGES)
        before = 0
        with progress.task(f"Installing llama.cpp {BUILD}") as update:
            for package in PACKAGES:
                unpack(package, folder, proxy, partial(_report, update, before, total))
                before += package.size

    try:
        return cached("llama.cpp", f"{BUILD}-{fingerprint(PACKAGES)}", build)
    except InstallFailed as error:
        mend = "Check the network, or run `vgpubench fetch` with this scenario elsewhere, and copy the cache."
        raise VgpubenchError(f"{error}\n{mend}") from error


def _report(update: Update, bytes_before: int, total_bytes: int, bytes_done: int) -> None:
    update(bytes_before + bytes_done, total_bytes)


def environment(folder_in_tenant: str) -> dict[str, str]:
    """The variables with which the server finds its libraries, and MKL loads only the parts that were kept."""
    return {"LD_LIBRARY_PATH": folder_in_tenant, "MKL_THREADING_LAYER": "GNU", "MKL_ENABLE_INSTRUCTIONS": "AVX512"}
