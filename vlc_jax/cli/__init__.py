"""The command line. Each command imports only the side that it needs."""
