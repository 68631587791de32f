"""Readers and writers: tables, SACC, chains and public data sets."""
