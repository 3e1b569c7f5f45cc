# The PyInstaller recipe behind `make sidecar`. A folder, since one file would unpack itself at every launch.

from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

root = Path(SPECPATH).parent
package = root / "meshnode"
# Commands and engines are imported by name, where PyInstaller cannot see them.
modules = [".".join(path.relative_to(root).with_suffix("").parts) for path in package.rglob("*.py")]

analysis = Analysis(
    [str(package / "__main__.py")],
    pathex=[str(root)],
    hiddenimports=[
        *(name.removesuffix(".__init__") for name in modules if not name.endswith("__main__")),
        *collect_submodules("zeroconf"),
        "_cffi_backend",
    ],
    datas=[
        *((str(root / folder), folder) for folder in ("meshnode/inputs/codegen/runtime", "meshnode/replay/pages")),
        *copy_metadata("meshnode"),
    ],
    excludes=["matplotlib", "mypy", "numpy", "PIL", "pygame", "pytest", "setuptools", "tkinter"],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="meshnode", upx=False)
COLLECT(program, analysis.binaries, analysis.datas, name="meshnode", upx=False)
