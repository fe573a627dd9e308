from rulewood_server.tools.base import READS, Tool


class RemoveModel(Tool):
    tool_name = "remove_model"
    hints = READS
