"""The tables and figures of Van Cuyck et al. 2023, made from a mock field."""
