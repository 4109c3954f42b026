"""The forms in which a session leaves the store or enters it."""
