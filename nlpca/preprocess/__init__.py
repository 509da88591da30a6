"""From raw fields to the rows that an estimator takes, and back."""
