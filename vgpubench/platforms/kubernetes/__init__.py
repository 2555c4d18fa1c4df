"""Tenants as pods of a Kubernetes cluster, for a user who has only a kubeconfig."""
