"""One reader for each kind of input. A reader opens a `Source`; `volseg.io.scans` turns that into a `Volume`."""
