"""The commands that fit data: init, run, plot and mock."""

import typer

commands = typer.Typer()
