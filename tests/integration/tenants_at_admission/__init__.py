"""What a tenant with the role `edit` can and cannot get past the API server and the webhook."""
