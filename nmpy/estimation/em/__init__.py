"""The expectation-maximisation methods: ITS, IMP, IMPMAP, DIRECT and SAEM."""
