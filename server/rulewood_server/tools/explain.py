from rulewood_server.tools.base import READS, Tool


class ExplainRow(Tool):
    tool_name = "explain_row"
    hints = READS
