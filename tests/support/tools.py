"""For the tests of further tools."""

BUILT_IN = ["list_skills", "activate_skill", "read_resource"]
TOKENS = {"SRE_KEY": "sre", "OTHER_KEY": "other"}


def auth():
    return {"tokens": [{"name": key, "token_env": name, "groups": [key]} for name, key in TOKENS.items()]}


def all_tools(session):
    page = session.result("tools/list")
    tools = page["tools"]
    while "nextCursor" in page:
        page = session.result("tools/list", {"cursor": page["nextCursor"]})
        tools += page["tools"]
    return tools


def tool_names(session):
    return [tool["name"] for tool in all_tools(session)]
