"""Checking and correcting landmarks in a browser, which makes labels."""
