import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsi_t5x.docids.passages import cut, section_start
from dsi_t5x.methods.word_sets.words import matches, telling_words, words


@pytest.mark.parametrize(
    ("query", "text", "language"),
    [
        ("running", "She RUNS.", "english"),
        ("Häuser", "Ein Haus.", "german"),
        ("cafe", "Café", None),
        ("\uff21\uff22\uff23", "abc", None),
        ("max_retries", "Set client.max_retries=3", "english"),
        ("http server", "HTTPServer", "english"),
        ("read files", "os.readFile()", "english"),
        ("1.2.3", "Fixed in v1.2.3.", "english"),
        ("ERR-4012", "(err-4012)", "english"),
        ("C++", "Written in c++.", "english"),
        ("東京", "私は東京に住む", "english"),
        ("猫", "黒い猫です", None),
        ("ภาษา", "ฉันเรียนภาษาไทย", None),
        ("हिन्दी", "यह हिन्दी है", None),
        ("GPU", "新しいGPUです", None),
    ],
)
def test_a_text_has_all_the_words_of_a_query_for_it(query, text, language):
    assert set() < set(words(query, language)) <= set(words(text, language))


@pytest.mark.parametrize(
    ("query", "text"),
    [("1.2.3", "1.3.2"), ("get_user", "user_get"), ("C++", "C"), ("東京", "京東"), ("काम", "कम")],
)
def test_the_same_parts_in_another_order_are_another_word(query, text):
    assert set(words(query, "english")) - set(words(text, "english"))


@pytest.mark.parametrize("apostrophe", ["'", "\u2019", "\u02bc"])
def test_what_follows_an_apostrophe_is_no_word(apostrophe):
    text = "When's ADA'S party? I'd say we'll ask O'Dell.".replace("'", apostrophe)
    assert words(text, None) == words(f"When ADA party I say we ask O{apostrophe}Dell", None)
    assert telling_words(f"when{apostrophe}s it, tea?", None) == set(words("tea", None))
    assert len(words("vitamin 'd' or s", None)) == 4


def passages(text, room):
    starts = [match.start() for match in re.finditer(r"\S{1,5}", text)]
    return [text[start:end] for start, end in cut(text, starts, room)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b c.\n\nd\n# e f g h", ["a b c.\n\nd\n", "# e f g h"]),
        ("a b c\n\nd. e f g h", ["a b c\n\n", "d. e f g h"]),
        ("a b c. d\ne f g h", ["a b c.", " d\ne f g h"]),
        ("a b c d e f g h", ["a b c d", " e f g h"]),
        ("x" * 40, ["x" * 20] * 2),
        ("", [""]),
    ],
)
def test_a_text_is_cut_at_its_best_break(text, expected):
    assert passages(text, room=6) == expected


@given(st.text("ab .\n#", max_size=200), st.integers(2, 9))
def test_passages_cover_the_text_and_fit_their_room(text, room):
    starts = [match.start() for match in re.finditer(r"\S{1,5}", text)]
    spans = cut(text, starts, room)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(a[1] == b[0] > a[0] for a, b in itertools.pairwise(spans))
    assert all(sum(start <= at < end for at in starts) <= room for start, end in spans)


def test_the_places_of_a_querys_words():
    text = "The scat of a cat (cats!), os.catFile and \u6771\u4eac\u90fd"
    wanted = telling_words("the Cat of \u4eac", "english")
    found = [(a, text[a:b]) for a, b in matches(text, wanted, "english")]
    assert found == [(14, "cat"), (19, "cats"), (27, "os.catFile"), (43, "\u4eac")]


def test_a_section_begins_at_the_last_heading_that_is_near():
    text = "Intro.\n# One\nFirst.\n# Two\nSecond."
    starts = [section_start(text, text.index(word), 9) for word in ("First", "# Two", "cond")]
    assert starts == [text.index("# One"), text.index("# Two"), text.index("# Two")]
    assert section_start(text, text.index("cond"), 5) == text.index("cond")
