"""Turns snapshots into lines of toned text. It never imports Textual, so the text view can share it."""
