"""How an operator is declared: its signature, its traits, and the table of all of them."""
