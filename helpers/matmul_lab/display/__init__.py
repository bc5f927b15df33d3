"""Draw plain records as text, HTML and figures."""
