"""The version. It has its own module, since a layer that imported the package would import every layer."""

__version__ = "0.1.0"
