"""How a saved file starts. Apart from its codec, which is slow to import."""

MAGIC = b"ctview\0\n"
