"""The schemas of the configs, and the objects that their tables describe."""
