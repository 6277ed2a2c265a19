import json
import os
import random
import re
import string
import sys

import pytest

from dsi_t5x import DsiError
from dsi_t5x.app.corpus.formats import converters
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.search.hits import passage_of
from tests.corpus.made_files import paragraph, pdf, word


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def ids(folder, **options):
    return list(read_corpus(folder, ReadOptions.of("documents", **options)).places)


def test_each_kind_of_file_gives_its_text(tmp_path):
    table = f"<w:tbl><w:tr><w:tc>{paragraph('In a table.')}</w:tc></w:tr></w:tbl>"
    cells = [{"cell_type": "markdown", "source": ["A ", "plot."], "metadata": {}}]
    page = "<title>Tides</title><nav>Menu</nav><h2>High</h2>"
    page += "<p>At <b>n</b>oon\n&amp; night<script>x</script><pre>a\n  b</pre>Then"
    files = {
        "a.HTML": page,
        "b.pdf": pdf("", "Second page."),
        "c.ipynb": json.dumps({"nbformat": 4, "nbformat_minor": 2, "metadata": {}, "cells": cells}),
        "d.docx": word(paragraph("Before.") + table),
        "e.py": "\n\nx = 1\n",
        "NOTES": "No suffix.",
    }
    found = {d.id: d for d in read_corpus(write(tmp_path, files)).documents}
    assert {name: d.content for name, d in found.items()} == {
        "NOTES": "NOTES No suffix.",
        "a.HTML": "a Tides ## High\n\nAt noon & night\n\na\n  b\n\nThen",
        "b.pdf": "b Second page.",
        "c.ipynb": "c A plot.",
        "d.docx": "d Before.\n\nIn a table.",
        "e.py": "e x = 1",
    }
    places = (passage_of(found[name], None, "x", None) for name in ("b.pdf", "e.py", "a.HTML"))
    assert [(p.line, p.page) for p in places] == [(None, 2), (3, None), (None, None)]


def test_a_file_that_cannot_be_read_is_named_and_stops_no_other(tmp_path, capsys, monkeypatch):
    files = {
        "a.md": "Fine.",
        "b.txt": b"na\xefve",
        "c.pdf": pdf(""),
        "d.pdf": "no",
        "run": b"\x7fELF\0",
    }
    write(tmp_path, files | {"e.docx": b"PK\5\6" + bytes(18), "f.png": "", "g.png": ""})
    (tmp_path / "link.md").symlink_to("nowhere")
    monkeypatch.setitem(sys.modules, "office_oxide", None)
    corpus = read_corpus(tmp_path)
    assert list(corpus.places) == ["a.md"]
    assert corpus.unreadable == ["b.txt", "c.pdf", "d.pdf", "e.docx", "link.md", "run"]
    notes = capsys.readouterr().err
    for told in (
        "b.txt: this is not UTF-8",
        "c.pdf has no text",
        "d.pdf could not be read",
        "link.md",
    ):
        assert told in notes
    for counted in ("(2 .png)", "as text: 'run'", "'.[documents]': 'e.docx'"):
        assert counted in notes


def test_a_file_is_not_converted_again_while_its_bytes_are_the_same(tmp_path, monkeypatch):
    known = {d.id: d for d in read_corpus(write(tmp_path, {"a.html": "One"})).documents}
    monkeypatch.setitem(converters.BY_SUFFIX, ".html", lambda *_: ("", "Converted"))
    assert read_corpus(tmp_path, known=known).documents[0].text == "One"
    assert (
        read_corpus(write(tmp_path, {"a.html": "Two"}), known=known).documents[0].text
        == "Converted"
    )


def test_a_file_is_converted_again_when_the_converters_change(tmp_path, monkeypatch):
    known = {d.id: d for d in read_corpus(write(tmp_path, {"a.html": "One"})).documents}
    monkeypatch.setitem(converters.BY_SUFFIX, ".html", lambda *_: ("", "Converted"))
    monkeypatch.setattr(converters, "VERSION", converters.VERSION + 1)
    assert read_corpus(tmp_path, known=known).documents[0].text == "Converted"


def test_a_closed_folder_is_unreadable_unless_it_is_excluded(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    write(tmp_path, {"a.md": "x", "closed/b.md": "x"})
    monkeypatch.setattr(os, "scandir", scandir)
    assert read_corpus(tmp_path).unreadable == ["closed/"]
    assert read_corpus(tmp_path, ReadOptions(exclude=("closed",))).unreadable == []


def test_a_folder_in_several_encodings(tmp_path):
    text = "\u20ac5 caf\u00e9\u2019s"
    encodings = "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"
    for folder, form, end in (("a", "{}", "txt"), ("b", "<p>{}", "html"), ("c", "text\n{}", "csv")):
        files = {
            f"{e}.{end}": form.format(text).encode(e)
            for e in encodings
            if (e, end) != ("utf-32", "html")
        }
        corpus = read_corpus(
            write(tmp_path / folder, files), ReadOptions(encodings={"documents": "cp1252"})
        )
        assert [document.text for document in corpus.documents] == [text] * len(files)
    corpus = read_corpus(tmp_path / "a")
    assert ({d.text for d in corpus.documents}, corpus.unreadable) == ({text}, ["cp1252.txt"])


def random_text(length):
    return "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=length))


BEGIN = "-----BEGIN OPENSSH PRIVATE KEY-----"
KEY = f"{BEGIN}\n{random_text(70)}\n"


def test_secrets_and_links_out_of_the_folder_are_left_out_unless_named(tmp_path, capsys):
    kept = {
        "keys.md": f"Your key begins with {BEGIN}\nand a token looks like ghp_{'x' * 36}.",
        "secrets.md": "Keep them in secrets.yaml.",
        "secrets.py": "import highs_solver_with_many_quick_options",
        "trade-secrets.txt": "A novel.",
    }
    names = "id_rsa", "server.pem", "aws/credentials", "secrets.yaml", "prod.secrets.toml"
    secret = dict.fromkeys(names, "hunter2") | {
        "deploy": KEY,
        "a.py": f"T = 'ghp_{random_text(36)}'",
    }
    folder = write(tmp_path / "docs", kept | secret | {".env": "x"})
    write(tmp_path, {".env": "x", "other/b.md": "x"})
    links = {
        "up.txt": "../.env",
        "hidden.txt": ".env",
        "out.md": "../other/b.md",
        "pw.txt": "id_rsa",
    }
    for name, target in (links | {"in.md": "keys.md", "other": "../other"}).items():
        (folder / name).symlink_to(target)

    corpus = read_corpus(folder)
    assert (set(corpus.places), corpus.unreadable) == ({*kept, "in.md"}, [])
    notes = capsys.readouterr().err
    assert all(f"{name}, which may hold a secret" in notes for name in secret)
    assert all(repr(name) in notes for name in [*links, "other/"])
    assert set(ids(folder, include="*")) == {*kept, "in.md"}
    named = ["deploy", "out.md", "secrets.yaml"]
    assert ids(folder, include=named) == named
    assert ids(folder / "secrets.yaml") == ["secrets.yaml"]


def test_passwords_and_tokens_are_left_out_and_pages_about_them_stay(tmp_path, capsys):
    made_up, plain = f"{random_text(9)}7", "plum" + "orchard"
    secret = {
        "passwords.md": f"# Accounts\n\nbank: {plain}",
        "Passwords 2025.docx": word(paragraph(f"The one for the bank is {made_up}.")),
        "my passwords.txt": f"This is what I use for the mail and for the bank\nme / {made_up}",
        "github-recovery-codes.txt": "1234-5678\n8765-4321",
        "logins.md": f"| shop | me | {plain} |",
        "config.yaml": f"db:\n  user: app\n  password: {plain}  # rotated in May",
        "app.ini": f"[mail]\nSMTP_PASS = {plain}",
        "settings.py": f'API_KEY = "{made_up}"',
        "house.md": f"The router is in the hall.\n\n**Wifi password:** {made_up}",
        "deploy.md": f"Connect to postgres://app:{plain}@db.internal/app first.",
        "cache.sh": f"export URL=redis://:{made_up}@cache:6379",
        "hex.md": f"Use sk-{random_text(16).encode().hex()} here.",
    }
    secret |= {f"{p}.md": f"Use {p}{random_text(35)} here." for p in ("hf_", "AIza", "sk-", "npm_")}
    kept = {
        "docs/storing-passwords.md": "It should be long. We store it with argon2 and a salt.",
        "password-policy.md": "- 12 characters\n- no reuse\n\nPassword: required",
        "reset-password.md": "1. Open the settings.\n2. Ask for a link, and follow it.",
        "recovery-codes.md": "Print the codes, and keep them in a safe.",
        "compose.yaml": "password: ${DB_PASSWORD}\ntoken: <your token>\nsecret: changeme",
        "model.yaml": "pad_token: '[PAD]'\neos_token: <|end|>\nbypass: always\npassword:\n  min: 8",
        "login.py": "password = form.password1\ntoken = sha256(password)\nsecret: SecretStr",
        "README.md": f"<img src='https://host/badge.svg?token={made_up}'>",
        "urls.md": "Write postgres://user:password@host/db or http://localhost:8080/a@b.",
        "names.md": f"See hf_hub_download_with_retries, risk-{random_text(30)} and hf_{'x' * 34}.",
    }
    assert set(ids(write(tmp_path, secret | kept))) == set(kept)
    named = re.findall(r"([^/]+), which may hold a secret", capsys.readouterr().err)
    assert set(named) == set(secret)
    assert set(ids(tmp_path, include=list(secret))) == set(secret)


def test_a_row_with_a_password_among_its_fields_is_left_out(tmp_path):
    rows = f"id,text,password\n1,The shop,\n2,The bank,{random_text(9)}7"
    assert ids(write(tmp_path, {"accounts.csv": rows})) == ["1"]


def test_secrets_among_data_files_are_left_out(tmp_path, capsys):
    files = {
        "rows.csv": f'id,text\n1,fine\n2,"{KEY}"',
        "credentials.json": '{"user": "me", "password": "hunter2"}',
        "project-4f2.json": json.dumps({"type": "service_account", "private_key": KEY}),
    }
    assert ids(write(tmp_path, files)) == ["1"]
    named = re.findall(r"([^/]+), which may hold a secret", capsys.readouterr().err)
    assert named == ["credentials.json", "project-4f2.json", "rows.csv:3"]
    assert ids(tmp_path, include="rows.csv") == ["1", "2"]


def questions(*names):
    return {name: json.dumps({"context": name, "question": f"Why {name}?"}) for name in names}


def asked(source):
    splits = read_corpus(source).splits.items()
    return {name: {query.text[4:-1] for query in split.queries} for name, split in splits}


def test_only_a_folders_training_files_are_trained_on(tmp_path, capsys):
    expected = {
        "train": {"trainset.json", "train/part-0.json", "squadTrain2.json"},
        "dev": {"train_data/dev.json", "train-val.json"},
        "test": {"testset.json", "eval.json", "heldout.json", "held_out/a.json", "train/test.json"},
        "trains": {"trains.json"},
    }
    assert asked(write(tmp_path, questions(*set.union(*expected.values())))) == expected
    assert "'trains' are not named as training data" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("dev-v1.1.json", "dev"),
        ("held-out.json", "test"),
        ("test/squad.json", "test"),
        ("test/train.json", "train"),
        ("my-tests/latest.json", "train"),
    ],
)
def test_a_lone_question_set_is_trained_on_unless_its_name_holds_it_out(tmp_path, name, split):
    path = write(tmp_path, questions(name)) / name
    assert asked(path) == {split: {name}}
    assert len(read_dataset(path, "test", None, None, read_corpus(path).places).queries) == 1


def test_gitignore_and_globs(tmp_path):
    names = "a.md", "draft.md", "out/b.md", "api/c.md", "api/draft.md", "api/d.py", "e.log"
    write(tmp_path, {".git/HEAD": "", ".gitignore": "draft.md\nsite/\n"})
    folder = write(
        tmp_path / "docs",
        dict.fromkeys(names, "x") | {".gitignore": "/out\n!\n", "api/.gitignore": "!draft.md"},
    )
    assert ids(folder) == ["a.md", "api/c.md", "api/d.py", "api/draft.md"]
    assert ids(folder, include=["*.PY", "*.log"]) == ["api/d.py", "e.log"]
    assert ids(folder, include="*.md", exclude="api") == ["a.md"]
    assert ids(write(tmp_path / "site", {"a.html": "Ignored as a whole, but asked for."})) == [
        "a.html"
    ]
    with pytest.raises(DsiError, match="give a folder"):
        ids(folder / "a.md", exclude="x")


def test_an_index_is_never_read_even_while_it_is_unfinished(tmp_path):
    rows = '{"_id": "a", "text": "b"}'
    write(
        tmp_path,
        {"a.jsonl": rows, "out/build-1/corpus.jsonl": rows, "out/build-1/dsi-inputs.json": "{}"},
    )
    assert ids(tmp_path) == ["a"]
    with pytest.raises(DsiError, match="is an index"):
        ids(tmp_path / "out")


@pytest.mark.parametrize(
    ("files", "expected", "note"),
    [
        (
            {"README.md": "x", "qrels.txt": "1 0 7 1", "all.xml": "<doc><docno>7</docno>x</doc>"},
            ["7"],
            "'qrels.txt'",
        ),
        ({"rows.csv": "id,text\n7,x", "README.md": "x", "a.png": "x"}, ["7"], "'a.png'"),
        ({"package.json": '{"name": "x"}', "a.js": "x"}, ["a.js"], "'package.json'"),
        ({"a.md": "x", "corpus.jsonl": '{"id": 7, "text": "x"}'}, ["7"], "--exclude corpus.jsonl"),
        ({"a.pdf": pdf("x"), "costs.csv": "day,sum"}, ["a.pdf"], "'costs.csv'"),
    ],
)
def test_a_folder_of_data_and_other_files(tmp_path, capsys, files, expected, note):
    assert ids(write(tmp_path, files)) == expected
    assert note in capsys.readouterr().err


def test_the_user_may_say_that_a_folder_is_its_tables(tmp_path):
    write(tmp_path, {"rows.csv": "id,text\n7,x", "notes.md": "x"})
    assert ids(tmp_path, include="*.csv") == ids(tmp_path, columns={"text": "text"}) == ["7"]


def test_judgements_beside_the_corpus_are_the_test_split(tmp_path, capsys):
    files = {
        "corpus.jsonl": '{"_id": "d", "text": "x"}',
        "queries.jsonl": '{"_id": "q", "text": "y"}',
        "qrels.jsonl": '{"query-id": "q", "corpus-id": "d", "score": 1}',
    }
    assert list(read_corpus(write(tmp_path, files)).splits) == ["test"]
    assert read_dataset(tmp_path, "test", None, None, {"d"}).grades == {"q": {"d": 1}}
    assert "Left out" not in capsys.readouterr().err


def test_a_beir_folders_judgements_in_other_formats(tmp_path):
    files = {"corpus.jsonl": '{"id": 7, "text": "x"}', "qrels/train.jsonl": "", "qrels/dev.tsv": ""}
    splits = read_corpus(write(tmp_path, files | {"qrels/dev.csv": ""})).splits
    assert [split.qrels.name for split in splits.values()] == ["dev.tsv", "train.jsonl"]
