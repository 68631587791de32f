"""Plumbing: errors, files, threads, memory and numerical tools. It knows no physics."""
