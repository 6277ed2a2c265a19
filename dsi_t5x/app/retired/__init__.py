"""Networks of retired recipes. Their stored indexes still search, and remove documents."""
