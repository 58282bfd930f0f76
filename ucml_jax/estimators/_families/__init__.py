"""What AutoClassifier blends: kernel machines and trees."""
