"""Model export for other runtimes: formats, int8 quantization and verification."""
