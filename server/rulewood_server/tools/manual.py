from rulewood_server.tools.base import READS, Tool


class TestRule(Tool):
    tool_name = "test_rule"
    hints = READS
