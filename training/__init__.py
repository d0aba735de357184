"""Makes the weights that volseg ships: `python -m training --help`."""
