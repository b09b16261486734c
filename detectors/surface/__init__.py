"""A face's whole surface, beyond its landmarks."""
