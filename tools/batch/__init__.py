"""Work on many files at once: detecting, exporting, and the workers and folders that they share."""
