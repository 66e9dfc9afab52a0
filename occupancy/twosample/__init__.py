"""The two-sample model of Karavarsamis, Guillera-Arroita, Huggins and Morgan."""
