# What portcullis needs whichever families are on.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portcullis
  namespace: portcullis-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portcullis
  namespace: portcullis-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portcullis
  namespace: portcullis-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portcullis}
subjects:
  - {kind: ServiceAccount, name: portcullis, namespace: portcullis-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portcullis
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portcullis
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portcullis}
subjects:
  - {kind: ServiceAccount, name: portcullis, namespace: portcullis-system}
