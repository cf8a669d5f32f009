"""Keeps credentials out of run folders and reports."""

import re
from collections.abc import Mapping

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:AUTH|AUTHORIZATION|PASS|KEY|APIKEY|AK|SK|COOKIE)(?:$|_)",
    re.I,
)
_URL_USER = re.compile(r"(?<=://)[^/\s'\"]+(?=@)")
_URL_QUERY = re.compile(r"(https?://[^\s?'\"]{1,2000}\?)[^\s'\"\\]+")
# Shorter values ("1", "true") are switches, and hiding them would shred every message.
_SHORTEST_SECRET = 6


class Redactor:
    """Hides the user part and query of any URL, and the secrets found among the given variables."""

    def __init__(self, *variables: Mapping[str, str]) -> None:
        secrets = set()
        for mapping in variables:
            for name, value in mapping.items():
                if _SECRET_NAME.search(name):
                    secrets.add(value)
                secrets.update(user.rpartition(":")[2] for user in _URL_USER.findall(value))
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def text(self, text: str) -> str:
        if "://" in text:
            text = _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_USER.sub(HIDDEN, text))
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {
            name: HIDDEN if _SECRET_NAME.search(name) else self.text(value)
            for name, value in variables.items()
        }
