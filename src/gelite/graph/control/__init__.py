"""Control flow: nodes that run subgraphs. The note in `gelite.graph.model.nesting` has the form."""
