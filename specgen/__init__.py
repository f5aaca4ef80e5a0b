"""The compiler and linter of distributed-training test suites."""

__version__ = "0.1.0"
