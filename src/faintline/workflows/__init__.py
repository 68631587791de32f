"""One module a command: a config in, objects built, files out."""
