"""An OAuth issuer on loopback: its metadata, its keys, and tokens signed with them."""

import json
import time
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

_KEYS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Issuer:
    def __init__(self, host, realm="realm", discovery="{realm}/.well-known/openid-configuration"):
        self.host, self.url, self._keys_path = host, f"{host.url}/{realm}", f"{realm}/keys"
        self.keys = {}
        self.settings = {"issuer": self.url, "audience": "skillpack"}
        metadata = {"issuer": self.url, "jwks_uri": f"{host.url}/{self._keys_path}"}
        metadata |= {f"{step}_endpoint": f"{self.url}/{step}" for step in ("authorization", "registration", "token")}
        metadata |= {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
        host.publish(discovery.format(realm=realm), json.dumps(metadata).encode())
        self.publish(self.new_key("first"))

    def new_key(self, id, algorithm="ES256"):
        self.keys[id] = _KEYS[algorithm](), algorithm
        return id

    def publish(self, *ids, also=()):
        listed = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": id}
            for id, (key, algorithm) in self.keys.items()
            if id in ids
        ]
        self.host.publish(self._keys_path, json.dumps({"keys": [*also, *listed]}).encode())

    def claims(self, **given):
        """A claim given as None is left out."""
        usual = {"iss": self.url, "aud": "skillpack", "sub": "someone", "exp": int(time.time()) + 600}
        return {name: value for name, value in (usual | given).items() if value is not None}

    def token(self, key="first", named=None, kind="JWT", **claims):
        return jwt.encode(self.claims(**claims), *self.keys[key], {"kid": named or key, "typ": kind})

    def approve_everyone(self, **claims):
        """Answer the authorization code flow, with no login. A token has the scopes and resource asked for."""
        granted_claims = {}

        def answer(handler):
            path, _, query = handler.path.partition("?")
            step, asked, as_json = path.rpartition("/")[2], dict(parse_qsl(query)), {"Content-Type": "application/json"}
            if step == "registration":
                return handler.answer(
                    201, json.dumps(json.loads(handler.body) | {"client_id": "app"}).encode(), as_json
                )
            if step == "authorization":
                granted_claims.update(scope=asked.get("scope"), aud=asked["resource"])
                back = f"{asked['redirect_uri']}?{urlencode({'code': 'granted', 'state': asked['state']})}"
                return handler.answer(302, b"", {"Location": back})
            granted = {"access_token": self.token(**granted_claims | claims), "token_type": "Bearer", "expires_in": 600}
            return step == "token" and handler.answer(200, json.dumps(granted).encode(), as_json)

        self.host.intercept = answer

    def key_fetches(self):
        return sum(seen.path == f"/{self._keys_path}" for seen in self.host.requests)
