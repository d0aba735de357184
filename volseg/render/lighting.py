"""How surfaces are lit, in a picture, in the viewer and in the plugins alike."""

LIGHTS = (((-0.5, 0.6, 1), 0.88, True), ((0.9, -0.25, 1), 0.34, False), ((-0.4, -1, 0.5), 0.18, False))
"""Where each stands as the camera sees it, how bright it is, and whether it makes highlights."""
LIGHTING = {"ambient": 0.1, "diffuse": 0.96, "specular": 0.25, "specular_power": 24.0}
SHELL_OPACITY = {"context": 0.05, "translucent": 0.12}
"""Of one wall."""
FACE_ON, RIM = 0.7, 3.3
"""A wall's opacity is multiplied by the first where it is seen face on, and by their sum where edge on."""
