apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portcullis-secure-metrics
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portcullis-secure-metrics
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portcullis-secure-metrics}
subjects:
  - {kind: ServiceAccount, name: portcullis, namespace: portcullis-system}
---
# Bind this to Prometheus's ServiceAccount, unless that may already get /metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portcullis-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
