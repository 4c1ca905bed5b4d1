"""Units of length, as files spell them."""

_SPELLINGS = {
    1e-6: ("nm", "nanometre", "nanometres", "nanometer", "nanometers"),
    0.001: ("um", "µm", "μm", "micron", "microns", "micrometre", "micrometres", "micrometer", "micrometers"),
    1.0: ("mm", "millimetre", "millimetres", "millimeter", "millimeters"),
    10.0: ("cm", "centimetre", "centimetres", "centimeter", "centimeters"),
    25.4: ("in", "inch", "inches"),
    1000.0: ("m", "metre", "metres", "meter", "meters"),
}
MM_PER_UNIT = {spelling: length for length, spellings in _SPELLINGS.items() for spelling in spellings}
