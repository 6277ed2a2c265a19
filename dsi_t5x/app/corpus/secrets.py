"""What a folder may hold that must not be served: keys, passwords and tokens."""

import re

from dsi_t5x.methods.word_sets.words import STOP_WORDS
from dsi_t5x.records import Document

_PASSWORD = r"pass(?:word|wd|phrase|code)"
_CODES = r"(?:recovery|backup|2fa|mfa)[ _-]?(?:codes?|keys?|phrase)|seed[ _-]?phrase"
_WORD = rf"(?:secrets?|credentials?|creds|{_PASSWORD}s?|token|(?:api|access)[ _-]?keys?)"
_SETTINGS = r"\.(?:ya?ml|toml|ini|cfg|conf|properties)"
_NAME = re.compile(
    rf"""(?:^|/)(?:
        id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-]\w+)? | kubeconfig | htpasswd | _?netrc | wp-config\.php
      | [^/]*\.(?:pem|key|ppk|p8|p12|pfx|jks|keystore|kdbx|env|tfvars|tfstate)
      | (?:{_WORD}|client_secret[^/]*|(?:secrets|credentials)/[^/.]+)
        (?:\.(?:txt|csv|tsv|xml|json)|{_SETTINGS})?
      | (?:[^/]*[_.-])?{_WORD}(?:[_.-][^/]*)?{_SETTINGS}
      | [^/]*[ _.-](?:secrets|credentials|accesskeys|passwords)\.(?:csv|json)
    )(?:\.(?:gz|bak|old))?$""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME_OF_A_LIST = re.compile(
    rf"""(?<![a-z])(?:{_WORD}|{_CODES}|logins)(?:[\W\d_]|list|old|new|copy|backup)*
    (?:\.(?:te?xt|md|markdown|rst|org|docx|pdf|html?))?$""",
    re.IGNORECASE | re.VERBOSE,
)
_KEY = re.compile(
    r"""PRIVATE\ KEY(?:\ BLOCK)?-----.{0,200}?([A-Za-z0-9+/]{60})
      | Private-Lines:\ \d+\s+(\S{40})
      | (?:AGE-SECRET-KEY-1|github_pat_|gh[pousr]_|glpat-|xox[abprs]-|xapp-|[sr]k_live_|whsec_
          |\b(?:sk-|hf_|gsk_|xai-|r8_|pplx-|AIza|GOCSPX-|ya29\.|npm_|pypi-|dckr_pat_|hvs\.|SG\.))
        (?=[\w-]{0,60}?[^\W_]{12})([\w-]{20,})
      | (?:secret_access_key|SECRET_ACCESS_KEY|AccountKey)\W{1,6}([A-Za-z0-9+/]{40})
      | hooks\.slack\.com/services/([\w/]{40})""",
    re.DOTALL | re.VERBOSE,
)
_IN_ADDRESS = re.compile(r"://[^\s/:@]{0,99}:([^\s/@]{6,200})@\w")
_VALUE = r"""([^\s"'`,;|()\[\]]{6,200}?)(?=["'`,;|]|\.?[ \t\r]*$|[ \t]+\#|\.\ )"""
_GIVEN = re.compile(
    rf"""(?:{_PASSWORD} | (?<![a-z])(?:pass|pwd?) | secret | (?:api|access|secret)[ _-]?key
      | (?<![?&])token)  # One in an address, such as a badge's, is made to be shared.
    ["'*]{{0,2}}[ \t]{{0,40}}[:=]\*{{0,2}}[ \t]{{0,40}}["'`]?{_VALUE}""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LABELLED = re.compile(
    rf"""(?:^|[:=|\t]|\s(?:[/\u2013\u2014-]|is)\s)[ "'`]{{0,9}}{_VALUE}""", re.MULTILINE
)
_LIKE_A_PASSWORD = re.compile(r"(?!\w+\.[^\W\d]|\w+://)(?=.*[^\W\d_]).*[\d!#$%&?^]")
_PLACEHOLDER = re.compile(
    r"(?i)example|your|change.?(?:me|this)|x{4}|\*{3}|\.{3}|^[$%<{!/]|^(?:my|db|the)?[_-]?"
    rf"(?:{_PASSWORD}|secret|string|required|optional)\d?$"
)
_LEAST_STOP_WORDS = 0.15
"""English prose is about a third stop words, and a list of accounts has hardly any."""


def is_named_as_one(path: str) -> bool:
    """`secrets.yaml` is, and a page or a module such as `secrets.md` is not."""
    return bool(_NAME.search(path))


def are_in(text: str) -> bool:
    """Whether it has a key, or an address with a password. A manual's placeholder is neither."""
    keys = (match[match.lastindex or 0] for match in _KEY.finditer(text))
    random = [key for key in keys if len(set(key)) > 9 and not re.fullmatch("[a-z_-]+", key)]
    return any(not _PLACEHOLDER.search(value) for value in random + _IN_ADDRESS.findall(text))


def are_held_by(document: Document) -> bool:
    """A file may also give a password by its label, or be a list of them. So may a row's fields.

    Among settings any value counts. In prose and code it needs a letter, and a digit or a sign.
    """
    name, text = (document.id, document.text) if document.file else ("", str(document.fields))
    values = _GIVEN.findall(text)
    if _NAME_OF_A_LIST.search(name[-200:]) and (words := text.lower().split()):
        if sum(word in STOP_WORDS for word in words) < _LEAST_STOP_WORDS * len(words):
            return True
        values += _LABELLED.findall(text)
    if not re.search(rf"(?i){_SETTINGS}$", name):
        values = list(filter(_LIKE_A_PASSWORD.match, values))
    is_given = any(not _PLACEHOLDER.search(value) for value in values)
    return is_given or are_in(f"{document.content} {document.fields}")
