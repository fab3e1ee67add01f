"""The command line, and the server that the plugin talks to."""
