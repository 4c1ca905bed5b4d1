"""The top-level folders install under `medpoints`, a mapping that pyproject.toml cannot search for packages."""

from setuptools import find_packages, setup

# The viewer shows its page of the manual, so that is installed too.
setup(
    packages=["medpoints", "medpoints.docs", *(f"medpoints.{name}" for name in find_packages())],
    package_dir={"medpoints": "."},
)
