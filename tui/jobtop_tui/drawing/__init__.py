"""Turns snapshots into lines of styled text. It never imports Textual, so the text view can share it."""
