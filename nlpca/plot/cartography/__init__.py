"""How maps are drawn: their cells, shores, colour scales and pages."""
