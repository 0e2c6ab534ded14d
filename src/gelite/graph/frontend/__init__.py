"""What all front ends share; the note in `gelite.graph.frontend.translation` shows the way."""
