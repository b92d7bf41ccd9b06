"""Plain torch networks and heads."""
