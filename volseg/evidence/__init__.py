"""What a kind of scan says of each sample: which material, how surely, how near another body."""

from volseg.evidence.protocol import Bodies, Cues, Evidence, Material, Prior

__all__ = ["Bodies", "Cues", "Evidence", "Material", "Prior"]
