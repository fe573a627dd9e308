from rulewood_server.tools.base import READS, Tool


class ScoreData(Tool):
    tool_name = "score_data"
    hints = READS
