"""Work that is no nest. An extern is one module."""
