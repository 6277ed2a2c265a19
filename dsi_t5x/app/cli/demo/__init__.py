"""`dsi demo`: a small real corpus that every user has, and questions about it."""
