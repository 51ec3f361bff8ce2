"""For tools that expect this file; the package is described in pyproject.toml."""

from setuptools import setup

setup()
