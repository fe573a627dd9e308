"""The MCP server and the `rulewood` command."""

from rulewood import __version__ as __version__
