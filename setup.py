"""The top-level folders install under `medpoints`, a mapping that pyproject.toml cannot search for packages."""

from setuptools import find_packages, setup

setup(packages=["medpoints", *(f"medpoints.{name}" for name in find_packages())], package_dir={"medpoints": "."})
