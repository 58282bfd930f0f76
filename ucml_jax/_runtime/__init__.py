"""Settings of the whole process, which commands apply and the library only on request."""
