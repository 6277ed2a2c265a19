"""A reader for each file format. Each yields rows: a place such as "a.csv:7", and raw fields."""
