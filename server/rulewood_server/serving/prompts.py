"""Prompts for the usual jobs, which a host offers to its user as commands."""

from mcp.server import MCPServer


def add_prompts(server: MCPServer) -> None:
    server.prompt(title="Find rules")(find_rules)
    server.prompt(title="Check rules on new data")(check_new_data)


def find_rules(data: str, target: str) -> str:
    """From a data file and its outcome column to checked rules and a report."""
    return (
        f"Find rules that predict {target!r} in the file {data!r}.\n"
        "1. Find the file with list_models, then call add_model. Tell me of any column that gives the target "
        "away, and exclude columns that are not known when the decision is made.\n"
        "2. Call get_rules. If I have named a budget of alerts or an amount at stake, pass it.\n"
        "3. Put the reliable rules in plain words, each with its Test precision, interval and rows, beside "
        "the base rate. Say which rules did not hold up, and say so first if none did.\n"
        "4. Call export_rules with format html, and give me the report's path.\n"
        "Explore only on the model's __train table."
    )


def check_new_data(model: str, data: str) -> str:
    """Run a model's rules on a new file, and see whether they still work."""
    return (
        f"Check the rules of the model {model!r} on the file {data!r}.\n"
        "1. Call list_models to see its rule sets, then score_data with a batch name taken from the file's.\n"
        "2. Tell me how many rows are flagged, and what changed in the rules and the columns. If the file "
        "has no labels, say that precision is unchecked.\n"
        "3. Advise for each rule that drifted whether to keep it, watch it or mine again. Change nothing "
        "until I agree."
    )
