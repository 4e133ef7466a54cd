"""The scheduler as Prometheus sees it. Imported only when metrics are on."""
