"""pag with its real encoder on a few notes. The questions are model-labelled."""

import numpy as np
import pytest

from dsi_t5x import Index

NOTES = {
    "boiler": "The boiler is serviced every October by the gas engineer.",
    "refunds": "Customers get a refund within 14 days if they return the goods unused.",
    "bins": "Recycling is collected on Tuesdays, and garden waste on Fridays.",
    "wifi": "The wireless password is printed under the router.",
    "passport": "My passport expires in March 2031. It was checked at the post office.",
    "dentist": "Dr Okafor examines our teeth twice a year, in spring and autumn.",
    "car": "The Skoda needs new tyres before its next inspection.",
    "cat": "Milo eats half a tin of fish each morning and some biscuits at night.",
    "rent": "Rent of 950 pounds goes to the landlord on the first of each month.",
    "keys": "A spare key to the front door is with Mrs Patel at number 12.",
    "bread": "To make a loaf, knead flour, water, salt and yeast, then bake for 40 minutes.",
    "train": "The 7:42 from platform 3 reaches Leeds in time for work.",
    "school": "Lessons end at 3:15, and the children wait by the side gate.",
    "backup": "Photos are copied to the external drive on Sunday nights.",
    "insurance": "Policy HX-20931 covers burglary, fire and flood damage to the house.",
    "gym": "The pool opens at six, and members can bring one guest.",
    "plants": "Water the ferns weekly. The cactus can go a long while without.",
    "printer": "Error E-1043 means that paper is stuck behind the rear flap.",
    "holiday": "We fly to Lisbon on 8 August and come home ten days later.",
    "tax": "The self-assessment return is due by 31 January.",
    "birthday": "Grandma turns ninety in June, and would like a garden party.",
    "pills": "Take one tablet of amoxicillin three times a day, with food.",
    "bike": "Oil the chain monthly, and keep the tyres at 60 psi.",
    "library": "Borrowed books may be renewed online, up to three times.",
    "fuse": "The fuse box is in the cupboard under the stairs, on the left.",
    "piano": "Anna has a piano lesson with Mr Lindqvist, who charges 30 pounds.",
}
PARAPHRASES = {
    "when does the heating get checked": "boiler",
    "how do I get on the internet": "wifi",
    "what time do we need to collect the kids": "school",
    "how much food should the pet get": "cat",
    "who can let me in when I am locked out": "keys",
    "when does the rubbish go out": "bins",
    "how much do we pay for the flat": "rent",
    "what dose of antibiotics do I need": "pills",
    "where do I go when the electricity is off": "fuse",
    "when is our next vacation": "holiday",
    "can I get my money back": "refunds",
    "what time can I go swimming": "gym",
    "how do I keep my pictures safe": "backup",
}
EXACT = {
    "E-1043": "printer",
    "what does HX-20931 get us": "insurance",
    "Okafor": "dentist",
    "when do I need to ring Lindqvist": "piano",
}


@pytest.fixture(scope="module")
def index(shared_folder):
    return Index.load(shared_folder("notes", lambda out: Index.build(NOTES, out)))


def test_an_ordinary_word_that_is_rare_here_does_not_take_over_and_an_exact_term_does(index):
    asked = PARAPHRASES | EXACT
    found = {query: hits[0].id for query, hits in zip(asked, index.search_many(asked), strict=True)}
    assert found["when does the heating get checked"] == "boiler"
    assert EXACT.items() <= found.items()

    cosines = index.embed(PARAPHRASES, as_queries=True) @ index.embed(NOTES.values()).T
    by_encoder = dict(zip(PARAPHRASES, np.array(list(NOTES))[cosines.argmax(axis=1)], strict=True))
    ours, theirs = (len(own.items() & PARAPHRASES.items()) for own in (found, by_encoder))
    assert ours >= theirs - 1 >= 8


def test_a_question_after_a_long_greeting_is_read(index):
    greeting = "Hello there, dear friends, I do hope that you are all very well today. " * 6
    assert index.search(f"{greeting} What is policy HX-20931?")[0].id == "insurance"
