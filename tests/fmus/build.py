"""Real FMUs of the same cart: FMI 2 by PythonFMU, and FMI 3 from C."""

import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
from fmpy.fmi3 import FMU3Slave

HERE = Path(__file__).parent


def python_cart(folder):
    (folder / "stiffness.txt").write_text("1.0")
    options = ["--handle-state", "--serialize-state", "-d", folder, "-f", HERE / "python_cart.py"]
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", *options, folder / "stiffness.txt"], check=True)
    return folder / "PythonCart.fmu"


def cart_library(folder, *flags):
    """FMPy looks up every function of the standard, so those that the cart lacks return an error."""
    source, library = (HERE / "cart.c").read_text(), folder / f"cart{''.join(flags)}{fmpy.sharedLibraryExtension}"
    missing = [name for name in dir(FMU3Slave) if name.startswith("fmi3") and f"{name}(" not in source]
    source += "".join(f"int {name}(void) {{ return 3; }}\n" for name in missing)
    command = ["cc", "-shared", "-fPIC", "-ffp-contract=off", *flags, "-o", library, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def cart(file, library, edits=(), platform=fmpy.platform_tuple):
    """`edits` are pairs of old and new text in its description."""
    description = (HERE / "cart.xml").read_text()
    for old, new in edits:
        assert old in description
        description = description.replace(old, new)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("modelDescription.xml", description)
        archive.write(library, f"binaries/{platform}/cart{library.suffix}")
    return file
