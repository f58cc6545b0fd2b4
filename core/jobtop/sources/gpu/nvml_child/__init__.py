"""The program that loads NVIDIA's library.

It runs as a top-level package in a bare interpreter to stay small, so it imports nothing of jobtop.
"""
