apiVersion: v2
name: maar
description: A gang scheduler for Kubernetes that runs Volcano's resources
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
