# Every component looks for Volcano's scheduler and controller, and stands by while they run.
{{ include "maar.role" (list . "ClusterRole" "takeover") }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano, vc-controller-manager]
    verbs: [list, watch]
  # A pod that is being deleted outlasts its Deployment.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Whether a Deployment that looks like Volcano's has Volcano's rights.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
{{ include "maar.binding" (list . "ClusterRole" "takeover" "operator" "webhook") }}
