"""What a folder may hold that must not be served: keys, passwords and tokens."""

import re

_WORD = r"(?:secrets?|credentials?|creds|passwords?|passwd|token|(?:api|access)[_-]?keys?)"
_SETTINGS = r"\.(?:ya?ml|toml|ini|cfg|conf|properties)"
_NAME = re.compile(
    rf"""(?:^|/)(?:
        id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-]\w+)? | kubeconfig | htpasswd | _?netrc | wp-config\.php
      | [^/]*\.(?:pem|key|ppk|p8|p12|pfx|jks|keystore|kdbx|env|tfvars|tfstate)
      | (?:{_WORD}|client_secret[^/]*|(?:secrets|credentials)/[^/.]+)
        (?:\.(?:txt|csv|tsv|xml|json)|{_SETTINGS})?
      | (?:[^/]*[_.-])?{_WORD}(?:[_.-][^/]*)?{_SETTINGS}
      | [^/]*[_.-](?:secrets|credentials|accesskeys)\.(?:csv|json)
    )(?:\.(?:gz|bak|old))?$""",
    re.IGNORECASE | re.VERBOSE,
)
_CONTENT = re.compile(
    r"""PRIVATE\ KEY(?:\ BLOCK)?-----.{0,200}?([A-Za-z0-9+/]{60})
      | Private-Lines:\ \d+\s+(\S{40})
      | (?:AGE-SECRET-KEY-1|github_pat_|gh[pousr]_|glpat-|xox[abp]-|sk_live_|sk-ant-|sk-proj-)
        ([\w-]{20,})
      | (?:secret_access_key|SECRET_ACCESS_KEY)\W{1,6}([A-Za-z0-9+/]{40})""",
    re.DOTALL | re.VERBOSE,
)


def is_named_as_one(path: str) -> bool:
    """`secrets.yaml` is, and a page or a module such as `secrets.md` is not."""
    return bool(_NAME.search(path))


def are_in(text: str) -> bool:
    """A manual's placeholder is no secret: it is cut short, or plain, or says what it is."""
    values = (match[match.lastindex or 0] for match in _CONTENT.finditer(text))
    random = (value for value in values if len(set(value)) > 14 and not value.islower())
    return any(not re.search("(?i)example|your", value) for value in random)
