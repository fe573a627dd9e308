"""The report as an MCP App, which a host may show beside the answer of `get_rules`.

The app is a fixed page that reads the model's report resource through the host. So the answer is the same
for every host, and the report is rendered only when someone looks at it.
"""

from importlib.resources import files

from mcp.server.apps import Apps

from rulewood import __version__

APP_URI = "ui://rulewood/report.html"
TOOL_META = {"get_rules": {"ui": {"resourceUri": APP_URI}}}


def report_app() -> Apps:
    page = files("rulewood_server.serving").joinpath("app.html").read_text(encoding="utf-8")
    apps = Apps()
    apps.add_html_resource(
        APP_URI,
        page.replace("RULEWOOD_VERSION", __version__),
        name="report_app",
        description="Shows the report in hosts that support MCP Apps.",
        prefers_border=True,
    )
    return apps
