"""Small simulated scans that ship with volseg."""
