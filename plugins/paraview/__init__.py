"""The ParaView plugin."""
