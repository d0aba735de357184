"""The ParaView plugin.

ParaView has its own Python and VTK, and crashes if it meets another, so volseg runs in a child process:

    in ParaView:  algorithms (with panels and display) -> child -> messages
    in the child: worker -> messages

The modules that run in ParaView need only its numpy and Python 3.9. `entry` writes the file that ParaView loads.
"""
