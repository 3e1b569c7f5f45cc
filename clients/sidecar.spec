# The PyInstaller recipe behind `make sidecar`. A folder, since one file would unpack itself at every launch.

import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

root = Path(SPECPATH).parent
package = root / "meshnode"
# Commands are imported by name, and some modules by native code, where PyInstaller cannot see them.
modules = [".".join(path.relative_to(root).with_suffix("").parts) for path in package.rglob("*.py")]
data_folders = ["meshnode/inputs/codegen/runtime", "meshnode/replay/pages"]

analysis = Analysis(
    [str(package / "__main__.py")],
    pathex=[str(root)],
    hiddenimports=[
        *(name.removesuffix(".__init__") for name in modules if not name.endswith("__main__")),
        *(name for library in ("coincurve", "zeroconf") for name in collect_submodules(library)),
        "_cffi_backend",
    ],
    datas=[*((str(root / folder), folder) for folder in data_folders), *copy_metadata("meshnode")],
    excludes=["matplotlib", "mypy", "numpy", "PIL", "pygame", "pytest", "setuptools", "tkinter"],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="meshnode", upx=False)
COLLECT(program, analysis.binaries, analysis.datas, name="meshnode", upx=False, strip=sys.platform == "linux")
