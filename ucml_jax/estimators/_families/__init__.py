"""What is fitted: one method's record, or the families that AutoClassifier blends."""
