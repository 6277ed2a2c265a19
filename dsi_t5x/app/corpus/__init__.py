"""Documents, queries and judgements, from wherever the user holds them."""
