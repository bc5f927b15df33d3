"""The course in other forms: for Colab, for a class, as slides and as a site."""
