apiVersion: v2
name: maar
description: A gang scheduler for Kubernetes that runs Volcano's resources
type: application
version: 0.2.0
appVersion: 0.2.0
# Without -0, a version such as v1.33.5-eks-113cf36 would be refused as a prerelease.
kubeVersion: ">=1.30.0-0"
