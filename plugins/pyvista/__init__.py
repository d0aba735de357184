"""The PyVista plugin."""
