"""The labeling service: REST routes, background jobs and the review page."""
