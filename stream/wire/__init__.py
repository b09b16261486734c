"""Records over ZeroMQ: their form, the publisher and the client."""
