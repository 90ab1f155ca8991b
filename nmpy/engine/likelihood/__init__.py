"""One subject's likelihood, posterior mode and marginal objective."""
