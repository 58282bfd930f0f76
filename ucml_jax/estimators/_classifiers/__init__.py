"""One scikit-learn class to a file."""
