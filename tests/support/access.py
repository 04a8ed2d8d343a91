"""Callers of an HTTP server that has access control on."""

from prometheus_client.parser import text_string_to_metric_families

TOKENS = [
    {"name": "outsider", "token_env": "OUTSIDER_KEY", "groups": ["sales"]},
    {"name": "insider", "token_env": "INSIDER_KEY", "groups": ["sre"]},
    {"name": "admin", "token_env": "ADMIN_KEY", "admin": True},
]
OUTSIDER, INSIDER, ADMIN = "outsider-key", "insider-key", "admin-key"
KEYS = {"OUTSIDER_KEY": OUTSIDER, "INSIDER_KEY": INSIDER, "ADMIN_KEY": ADMIN}
PAGE = {"Accept": "text/html"}


def sign_in(server, token):
    """The header that a browser sends from then on. The server's shared client keeps no cookie."""
    response = server.http.post("/sign-in", data={"token": token})
    server.http.cookies.clear()
    assert response.status_code == 303, response.text
    return {"Cookie": response.headers["set-cookie"].partition(";")[0]}


def metrics(server, token=None):
    """By name, followed by the labels' values in the order of the labels' names."""
    families = text_string_to_metric_families(server.get("/metrics", token).text)
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }
