"""Loading the native module, which needs some of the system's libraries."""

import importlib

# By the start of a library's file name. These packages have the same names in every Debian.
_PACKAGES = {
    "libsystemc": "libsystemc-dev",
    "libfmt": "libfmt-dev",
    "libtomlplusplus": "libtomlplusplus-dev",
    "libhwy": "libhwy-dev",
    "libxxhash": "libxxhash-dev",
    "libboost_program_options": "libboost-program-options-dev",
}

try:
    importlib.import_module("tilery._native")
except ImportError as error:
    library, _, reason = str(error).partition(": ")
    if not library.startswith(tuple(_PACKAGES)):
        raise
    # The loader names only the first that is missing.
    raise ImportError(
        f"Tilery needs the system library {library} ({reason}). On Debian or Ubuntu, run:\n"
        f"  sudo apt-get install {' '.join(_PACKAGES.values())}\n"
        "If they are installed, this Tilery was built for another release; build it again here."
    ) from None
