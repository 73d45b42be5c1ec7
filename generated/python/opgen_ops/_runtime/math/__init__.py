"""An op's math as a graph, and its evaluation by array libraries."""
