"""The Processing algorithms. The toolbar and the panel run these too."""
