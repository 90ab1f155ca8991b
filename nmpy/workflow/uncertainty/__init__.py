"""Parameter uncertainty by resampling: the `bootstrap` command."""
