"""What is installed runs by itself: nothing that it needs stays behind in the checkout."""

import json
import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def package_files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installation(tmp_path, source):
    if source == "git" and not shutil.which("git"):
        pytest.skip("git is not installed")
    copy, home = tmp_path / "source", tmp_path / "env"
    shutil.copytree(ROOT / "meshnode", copy / "meshnode", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    # A new environment that borrows this one's libraries, so that the test needs no network.
    venv.create(home)
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    scripts, libraries = Path(paths["scripts"]), Path(paths["purelib"])
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [scripts / "python", "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]

    if source == "wheel":
        run(*pip, "wheel", *offline, copy, cwd=tmp_path)
        (origin,) = tmp_path.glob("meshnode-*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
            run(*git, *step, cwd=copy)
        origin = f"git+{copy.as_uri()}"
    run(*pip, "install", *offline, "--ignore-installed", "--no-compile", origin, cwd=tmp_path)

    assert package_files(libraries / "meshnode") == package_files(copy / "meshnode")
    found = run(scripts / "python", "-c", "import meshnode; print(meshnode.__file__)", cwd=tmp_path)
    assert Path(found.strip()).is_relative_to(libraries)
    demo = run(scripts / "meshnode", "demo", "--players", 2, "--seconds", 0.2, "--json", cwd=tmp_path)
    assert json.loads(demo)["agreed"]
