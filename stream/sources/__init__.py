"""Where frames come from, and the process that reads them."""
