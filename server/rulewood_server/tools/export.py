from rulewood_server.tools.base import READS, Tool


class ExportRules(Tool):
    tool_name = "export_rules"
    hints = READS
