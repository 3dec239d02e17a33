"""The first bytes of a `.ctv` file. They are not in `ctv_format`, which is slow to import."""

MAGIC = b"ctview\0\n"
