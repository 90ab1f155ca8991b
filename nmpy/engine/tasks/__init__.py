"""Jobs that process all subjects on a thread pool: fitting, outputs, simulation and sampling."""
