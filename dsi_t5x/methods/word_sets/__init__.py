"""Docids that are sets of a passage's words, as the recipes terms and pag have them."""
